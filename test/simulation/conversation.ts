import { queue, Workflow } from 'quayside'

/** Receives a few messages, and then ends or continues as new. Its subject's `receipts` say what each run was given. */
export class Conversation extends Workflow {
  static timeout = 25

  async handle() {
    const { process } = queue()
    const { subjects, time, chance } = process.world
    const subject = subjects[this.data.n]
    const { turns, idleSeconds, continues, receipts } = subject
    const { id, runId } = this
    subject.start(this, process)
    for (let turn = 0; turn < turns; turn++) {
      const message = await this.receive(`message ${turn}`, { timeout: idleSeconds })
      if (!message) break
      receipts.push({ id, runId, turn, number: message.data, subject, process })
      process.log('receives', `${subject}`, message.data, runId)
      await this.step(`answer ${turn}`, () => process.sleep(chance.pick(0, 0, 2000)))
      if (continues && turn === turns - 1) return this.continueAsNew(this.data)
    }
    subject.returns.push({ id, at: time.now })
  }
}

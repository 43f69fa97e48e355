import { Workflow, writeStream } from 'quayside'
import { type Message, model, sandboxes } from './stand-ins.ts'

const TURNS_IN_A_RUN = 20
const REMEMBERED_MESSAGES = 40
const PATIENCE = 15 * 60

export const ownerTag = (userId: string) => `user:${userId}`
export const approvalKey = (runId: string, turn: number) => `approval:${runId}:${turn}`

export class Conversation extends Workflow<{ userId: string; firstTurn: number; history: Message[] }> {
  static tags = ({ userId }: { userId: string }) => [ownerTag(userId)]

  async handle() {
    const history = [...this.data.history]
    const rent = () => sandboxes.rent({ idempotencyKey: this.runId })
    const sandbox = await this.step('rent', rent, { tries: 3, undo: sandboxes.release })

    const end = this.data.firstTurn + TURNS_IN_A_RUN
    let turn = this.data.firstTurn
    for (; turn < end; turn++) {
      const message = await this.receive<string>(`message ${turn}`, { timeout: PATIENCE })
      if (!message) break
      history.push(await this.step(`question ${turn}`, () => show({ role: 'user', text: message.data })))
      const reply = await this.step(`answer ${turn}`, ({ signal }) => answer(history, signal), { tries: 3 })
        // An outage of the model costs one answer, and not the conversation.
        .catch(() => this.step(`sorry ${turn}`, () => void show({ role: 'assistant', text: 'Please try again.' })))
      if (reply) history.push({ role: 'assistant', text: reply.text })
      if (reply?.command) history.push(await this.runIfApproved(turn, sandbox, reply.command))
    }

    // An undo runs only after a cancel or a failure.
    await this.step('release', () => sandboxes.release(sandbox), { tries: 3 })
    if (turn < end) return
    return this.continueAsNew({ ...this.data, firstTurn: end, history: history.slice(-REMEMBERED_MESSAGES) })
  }

  async runIfApproved(turn: number, sandbox: string, command: string) {
    await this.step(`ask ${turn}`, () => writeStream({ role: 'approval', text: `Run ${command}?`, turn }))
    const approval = await this.waitFor(`approval ${turn}`, approvalKey(this.runId, turn), { timeout: PATIENCE })
    return this.step(`command ${turn}`, async () =>
      show({ role: 'tool', text: approval?.data === true ? await sandboxes.run(sandbox, command) : 'Not approved.' }),
    )
  }
}

function show(message: Message) {
  writeStream(message)
  return message
}

async function answer(history: Message[], signal: AbortSignal) {
  let text = ''
  for await (const part of model.answer(history, signal)) {
    if ('command' in part) return { text, command: part.command }
    text += show({ role: 'assistant', text: part.token }).text
  }
  return { text }
}

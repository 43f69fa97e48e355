import { withoutKeyTime } from '../../../src/model/keyed-id.ts'
import { isExcused } from './excuses.ts'
import { looksGuilty } from './jobs.ts'
import { hasFinished } from './tracking.ts'

/** Keeps the record of each run that has ended, before that expires. A run that waits must have nothing to read. */
export async function checkInboxes(world) {
  for (const subject of world.subjects.filter(({ messages }) => messages)) {
    const { manager } = world.spawnSheltered()
    for (const id of [...subject.ids, ...replacedRunsOf(subject)]) {
      const record = await manager.findJob(id)
      if (!record) continue
      if (hasFinished(record)) subject.ends.set(id, record)
      else subject.ends.delete(id)
      const isAccepted = ({ data }) => subject.messages[data].answeredAt < Infinity
      const isAsleep = !hasFinished(record) && record.unread?.some(isAccepted)
      world.demand('no wake-up is lost', !isAsleep, `${subject} is ${record.status}, with a message to read`)
    }
  }
}

/** A run may be started for unread messages and then cancelled, without any answer having named it. */
function replacedRunsOf({ ids, world }) {
  const keys = new Set([...ids].map(withoutKeyTime))
  const archived = world.meter
    .keysIn('job/')
    .flatMap(({ partition }) => /^job\/(.*)\/archived$/.exec(partition)?.[1] ?? [])
  return archived.filter((id) => keys.has(withoutKeyTime(id)))
}

export function checkConversation(subject, demand) {
  const { messages, receipts, ends, failures } = subject
  const turns = [...Map.groupBy(receipts, ({ runId, turn }) => `${runId} ${turn}`).values()]
  const isSteady = turns.every((seen) => seen.every(({ number }) => number === seen[0].number))
  demand('one outcome for ever', isSteady, `a replay of ${subject} received another message`)
  const received = turns.map(([{ number }]) => number)
  const unread = [...ends.values()].flatMap(({ unread = [] }) => unread.map(({ data }) => data))
  // A cancel or a timeout may come between the write that takes a message and the code that would have seen it.
  const cutOff = [...ends.values()]
    .filter(({ status }) => status !== 'completed')
    .map(({ steps }) => steps.findLast(({ kind }) => kind === 'receive')?.result)

  for (const { number, answers, answeredAt, startedAt } of messages) {
    const about = `message ${number} of ${subject}`
    const count = [...received, ...unread].filter((it) => it === number).length
    demand('no message is lost', count > 0 || answeredAt === Infinity || cutOff.includes(number), about)
    demand('a message is received once', count <= 1, `${about} was received or listed as unread ${count} times`)
    const firsts = answers.filter(({ status }) => status === 'sent' || status === 'started')
    demand('a message is received once', firsts.length <= 1, `a repeat of ${about} was no duplicate`)
    const isRefused = answers.every(({ status }) => status === 'refused')
    demand('a refused message is not received', !isRefused || count === 0, about)
    const after = received.includes(number) ? received.slice(received.indexOf(number) + 1) : []
    const earlier = after.find((other) => messages[other].answeredAt < startedAt)
    // A frozen worker may show the code its message only after the next run of the key has had a later one.
    const isInOrder = earlier === undefined || isExcused(turns[received.indexOf(earlier)][0], ['stalled'])
    demand('messages keep their order', isInOrder, `${about} came before message ${earlier}`)
  }
  checkStarts(subject, demand)
  for (const { error } of failures)
    demand('no neighbour is harmed', looksGuilty(subject), `${subject}: ${error.message}`)
}

/** A key has one run at a time, so each run but the last had a reason to end before the next one began. */
function checkStarts(subject, demand) {
  const { runs, returns, cancelAskedAt = Infinity } = subject
  const firstRuns = Array.from(Map.groupBy(runs, ({ id }) => id).values(), ([first]) => first)
  for (const [index, { startedAt }] of firstRuns.entries()) {
    const ended = new Set(returns.filter(({ at }) => at <= startedAt).map(({ id }) => id))
    const mayHaveEnded = ended.size + (cancelAskedAt <= startedAt ? 1 : 0)
    demand('racing starts make one run', index <= mayHaveEnded, `${subject} had two runs at once`)
  }
}

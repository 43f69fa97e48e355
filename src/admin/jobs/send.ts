import { AsyncResource } from 'node:async_hooks'
import { checkEffect } from '../../delivery/attempt.ts'
import { asStep, needsStep } from '../../delivery/keyed-effect.ts'
import { storedName } from '../../delivery/labels.ts'
import { holdUntilCommit, openTransaction } from '../../delivery/transaction.ts'
import { isClosed } from '../../features/tracking/state.ts'
import { packSmall } from '../../features/workflow/notify.ts'
import { prepareStart } from '../../features/workflow/runs-of-key.ts'
import { noSuchRun, type SendResult, sendMessage } from '../../features/workflow/sending.ts'
import type { JobClass } from '../../model/job.ts'
import { isDefinition, isJobClass, isWorkflowClass } from '../../model/job-class.ts'
import { keyedId, nextKeyedId } from '../../model/keyed-id.ts'
import { type Packed, pack, unpack } from '../../model/values.ts'
import { currentTenant } from '../../runtime/context.ts'
import type { Engine } from '../../runtime/engine.ts'
import { UsageError } from '../../support/errors.ts'
import { memoizePer } from '../../support/memoize.ts'
import { check, checkOptions, is, rule } from '../../support/options.ts'
import { serializePerKey } from '../../support/sharing.ts'
import { findState } from './find.ts'

/** The options of `queue().send()`. */
export interface SendOptions<Data = unknown> {
  /** A repeat with the same id within 15 days is answered `duplicate`, also across the runs of one key. */
  messageId?: string | undefined
  /** With a class and a key: if no run is open, one starts with this data and gets the message. */
  start?: Data | undefined
}

interface Message {
  readonly to: readonly [id: string] | readonly [Class: JobClass, key: string]
  readonly packed: Packed
  readonly messageId: string | undefined
  readonly start: Packed | undefined
  /** The time in the id of a run that it starts. A held message is answered with that id before the run exists. */
  readonly at: number
}

type Added = Awaited<ReturnType<typeof sendMessage>>

const RULES = { messageId: is.label, start: rule('the data of a new run', () => true) }

/** The messages of one process keep the order of its calls, and do not compete for a number. */
const linesOf = memoizePer((_: Engine) => serializePerKey<() => Promise<Added>, PromiseSettledResult<Added>>())

export async function send(engine: Engine, [first, ...rest]: readonly unknown[]): Promise<SendResult> {
  const Class = isJobClass(first) ? first : undefined
  const [key, data, options = {}] = (Class ? rest : [undefined, ...rest]) as [string, unknown, SendOptions?]
  if (Class) check('The key of send()', key, is.label)
  else check('The id or the class given to send()', first, is.text)
  checkOptions('send()', options, RULES)
  const { messageId, start } = options
  if (start !== undefined && !Class)
    throw new UsageError('The option "start" needs a class and a key: send(Class, key, data, { start }).')
  if (needsStep(messageId)) {
    const effect = { verb: 'send', Class, key: [key ?? first, messageId] }
    return asStep(engine, effect, () => send(engine, [first, ...rest]))
  }
  checkEffect('send()', 'Call it in this.step(), or give it a messageId.')
  const message: Message = {
    to: Class ? [Class, key] : [first as string],
    packed: packSmall(data, 'The message'),
    messageId,
    start: start === undefined ? undefined : pack(start, 'The option "start"'),
    at: engine.clock.now(),
  }
  if (!openTransaction()) return sendNow(engine, message)
  holdUntilCommit(() => sendNow(engine, message))
  return { id: await expectedId(engine, message), status: 'held' }
}

/** The run that a message will reach, unless that of its key changes before the commit. */
async function expectedId(engine: Engine, { to, start, at }: Message): Promise<string> {
  const [target, key] = to
  if (typeof target === 'string') return target
  const state = engine.recorder ? undefined : (await findState(engine, to))?.state
  if (!state) return (await firstId(engine, target, key as string, at)).id
  return start && isClosed(state) ? nextKeyedId(state.envelope.id, at) : state.envelope.id
}

async function sendNow(engine: Engine, message: Message): Promise<SendResult> {
  const [target, key] = message.to
  const job = typeof target === 'string' ? undefined : engine.jobs.nameOf(target)
  const faked = engine.recorder?.takeMessage({
    ...(job === undefined ? { id: target as string } : { job, key }),
    data: unpack(message.packed),
    messageId: message.messageId,
    start: message.start && unpack(message.start),
    tenant: currentTenant(),
  })
  if (faked) return faked
  const line = JSON.stringify([currentTenant(), job ?? target, key])
  const settled = await linesOf(engine)(
    line,
    AsyncResource.bind(() => add(engine, message)),
    async (all) => {
      const results: PromiseSettledResult<Added>[] = []
      for (const each of all) results.push(...(await Promise.allSettled([each()])))
      return results
    },
  )
  if (settled.status === 'rejected') throw settled.reason
  // A workflow that runs inline may send to itself, so it is woken outside the line.
  await settled.value.wake()
  return settled.value.result
}

async function add(engine: Engine, { to, packed, messageId, start, at }: Message): Promise<Added> {
  const [target, key] = to
  const Class = typeof target === 'string' ? undefined : engine.jobs.handlerOf(target)
  const found = await findState(engine, to)
  const { envelope } = found?.state ?? {}
  const Known = Class ?? (envelope && engine.jobs.find(envelope.job))
  if (!envelope?.workflow && Known && !isDefinition(Known) && !isWorkflowClass(Known))
    throw new UsageError(`${engine.jobs.nameOf(Known)} is not a workflow, so it has no inbox. Extend Workflow.`)
  const message = { packed, messageId, byKey: Class !== undefined, isSealed: Known?.encrypted === true }
  const sending = found && { ...message, home: found.connection, id: found.state.envelope.id, known: found }
  if (!start || typeof target === 'string') {
    if (!sending) throw noSuchRun()
    return sendMessage(sending)
  }
  // The data is checked now, also if a run is open, since a later run may need it.
  const names = await firstId(engine, target, key as string, at)
  const first = await prepareStart(engine, target, unpack(start), names)
  const prepare = async (after: string | undefined) =>
    after === undefined ? first : prepareStart(engine, target, unpack(start), { ...names, id: nextKeyedId(after, at) })
  const home = found?.connection ?? (await engine.connection(engine.homeOf(first.connection), currentTenant()))
  return sendMessage({ ...message, home, id: names.id, known: found, start: { packed: start, prepare } })
}

async function firstId(
  engine: Engine,
  Class: JobClass,
  given: string,
  at: number,
): Promise<{ id: string; key: string }> {
  const key = await storedName(engine, Class, 'The key', given)
  return { id: keyedId(at, currentTenant(), engine.jobs.nameOf(Class), key), key }
}

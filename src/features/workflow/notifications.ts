import { sendWake } from '../../delivery/wake.ts'
import type { Envelope, Link } from '../../model/envelope.ts'
import { isWorkflowClass } from '../../model/job-class.ts'
import type { Notifying, OperationResult, OperationWake, Question, StoredNotification } from '../../model/wake.ts'
import { type Connection, type Engine, runningOn } from '../../runtime/engine.ts'
import { keyOf, type Partition, sortable, type TypedItem, tenantPart } from '../../store/keys.ts'
import { fromValue, getItem, read, swapItem, toValue } from '../../store/records.ts'
import { scan } from '../../store/scan.ts'
import { toMs } from '../../support/clock.ts'
import { digest, randomToken } from '../../support/ids.ts'

// A key has its first notification, its later ones, and the waits for it. The last two are sorted by their position.

type Key = Pick<Notifying, 'tenant' | 'hash'>

const KEEP_SECONDS = 400 * 86_400
/** The waits of format 2 have no position, and sort before this. */
const WAITER = '~'

const firstKey = ({ tenant, hash }: Key) => keyOf<StoredNotification>(`notification/${tenantPart(tenant)}/${hash}`)
const laterOf = (key: Key): Partition<StoredNotification> => `${firstKey(key).partition}/later`
/** Each item is the message that wakes the workflow, with its address. */
const waitersOf = (key: Key): Partition<Link> => `${firstKey(key).partition}/waiters`

const keepMs = ({ engine }: Connection) => toMs(engine.config.keepNotifications ?? KEEP_SECONDS)

export const ownerOf = ({ tenant, hash }: Key) => ({ id: hash, job: 'notification', tenant })

export const hashKey = (key: string): string => digest(key)

/** A point in time. The ids of one process rise, so they order what it does within one millisecond. */
export const positionOf = (at: number, id = ''): string => `${sortable(at)}/${id}`

/** Those who notify must agree with the workers on the store, even if their own default connection runs jobs inline. */
export function homeOfNotifications(engine: Engine, tenant: string | undefined): Promise<Connection> {
  const named = engine.jobs.entries().find(([, Class]) => isWorkflowClass(Class) && Class.connection)?.[1].connection
  return engine.connection(engine.stateName(named ?? runningOn.get()?.name), tenant)
}

const firstIn = async <Stored>(home: Connection, partition: Partition<Stored>, range: Parameters<typeof scan>[2]) =>
  (await scan(home.store, [partition], { ...range, limit: 1 }).next()).value?.[0] as TypedItem<Stored> | undefined

/** The position of the key's latest notification. */
export async function latestPosition(home: Connection, key: Key): Promise<string | undefined> {
  const first = await read(home, firstKey(key))
  if (!first) return undefined
  return (await firstIn(home, laterOf(key), { descending: true }))?.sort ?? positionOf(first.at, first.id)
}

/** The waits that no earlier notification has answered, including those that have timed out. */
export async function* unansweredWaits(home: Connection, { after, ...key }: Notifying, limit?: number) {
  const range = { above: after && WAITER + after, ...(limit && { limit }) }
  for await (const items of scan(home.store, [waitersOf(key)], range)) yield items.map(fromValue)
}

export const waitOf = ({ envelope }: Link): OperationWake => envelope.wake as OperationWake

/** It is safe to repeat. Resolves with whether this is the key's first notification. */
export async function storeNotification(
  home: Connection,
  key: Key,
  notification: StoredNotification,
): Promise<boolean> {
  const { at, id } = notification
  const content = { value: toValue(notification), version: id ?? 'format-2', ttlMs: keepMs(home) }
  const swap = await swapItem(home, firstKey(key), undefined, content)
  if (swap.swapped) return true
  if (!swap.current) return storeNotification(home, key, notification)
  // Readers look for later notifications only behind a first one, so that must last as long.
  const first = { ...firstKey(key), value: swap.current.value, version: swap.current.version, ttlMs: content.ttlMs }
  if (id) await home.store.put([first, { partition: laterOf(key), sort: positionOf(at, id), ...content }])
  return false
}

export async function wakeWaiter(home: Connection, waiter: Link, notifying?: Notifying): Promise<void> {
  const { connection = home.name, queue, envelope } = waiter
  const wake = { ...envelope, dueAt: home.now(), copy: randomToken(home.clock), wake: { ...waitOf(waiter), notifying } }
  await sendWake(await home.engine.connection(connection, envelope.tenant), wake, queue)
}

/** Wakes the waits that a notification made at this time can answer, but not the one that `except` is for. */
export async function wakeWaiters(
  home: Connection,
  notifying: Notifying,
  at: number,
  except?: Envelope,
): Promise<void> {
  const isWoken = (waiter: Link) =>
    waiter.envelope.id === except?.id && waitOf(waiter).op === (except.wake as OperationWake).op
  for await (const waiters of unansweredWaits(home, notifying)) {
    const open = waiters.filter((waiter) => (waitOf(waiter).until ?? Infinity) >= at && !isWoken(waiter))
    await Promise.all(open.map((waiter) => wakeWaiter(home, waiter)))
  }
}

/** Does what is left of a call of `notify`, whose process may have died. */
export async function finishNotifying(home: Connection, notifying: Notifying, except?: Envelope): Promise<void> {
  const { notification } = notifying
  if (notification && (await getItem(home, firstKey(notifying)))?.version !== (notification.id ?? 'none'))
    await storeNotification(home, notifying, notification)
  await wakeWaiters(home, notifying, notification?.at ?? 0, except)
}

/** A waiter registers before it reads its keys, and a notification is written before its waiters are read. One sees the other. */
export async function registerWaiter(
  engine: Engine,
  { keys, until, since = '' }: Question,
  waiter: Link,
): Promise<void> {
  const { tenant } = waiter.envelope
  const home = await homeOfNotifications(engine, tenant)
  const now = await home.exactNow()
  const id = engine.newId()
  // This clock may be behind the dispatcher's, and a run's own wait must not look like an earlier run's.
  const sort = WAITER + (positionOf(now, id) > since ? positionOf(now, id) : `${since}/${id}`)
  const content = {
    sort,
    value: toValue(waiter),
    version: 'waiting',
    ttlMs: Math.ceil(Math.max(0, until - now)) + keepMs(home),
  }
  await home.store.put(keys.map((hash) => ({ partition: waitersOf({ tenant, hash }), ...content })))
}

/** The earliest notification that answers a workflow's wait, as the result of that wait. */
export async function answerTo(
  engine: Engine,
  question: Question,
  workflow: Envelope,
  isSealed: boolean,
): Promise<OperationResult | undefined> {
  const { tenant } = workflow
  const home = await homeOfNotifications(engine, tenant)
  const found = await Promise.all(
    question.keys.map(async (hash) => {
      const notification = await earliestFor(home, { tenant, hash }, question)
      return notification && notification.at <= question.until ? [{ hash, notification }] : []
    }),
  )
  const position = ({ notification }: (typeof found)[0][0]) => positionOf(notification.at, notification.id)
  const [earliest] = found.flat().sort((a, b) => (position(a) < position(b) ? -1 : 1))
  if (!earliest) return undefined
  const { data, types } = await engine.cipher.open(earliest.notification, ownerOf({ tenant, hash: earliest.hash }))
  return { value: isSealed ? await engine.cipher.seal({ data, types }, workflow) : { data, types } }
}

/** Call this when a wait has timed out. Nothing else tells of a notification whose tenant was forgotten. */
export async function warnOfMissingTenant(
  engine: Engine,
  question: Question,
  { job, tenant }: Envelope,
): Promise<void> {
  if (tenant === undefined) return
  const home = await homeOfNotifications(engine, tenant)
  if (home.tenant !== undefined) return
  const found = await Promise.all(question.keys.map((hash) => earliestFor(home, { tenant: undefined, hash }, question)))
  if (!found.some(Boolean)) return
  engine.events.warn(
    `A wait of ${job} timed out although its key was notified, because the run has a tenant and the notification had none. Call notify() inside withTenant().`,
  )
}

async function earliestFor(home: Connection, key: Key, { since = '', early }: Question) {
  const first = await read(home, firstKey(key))
  if (!first || positionOf(first.at, first.id) >= since) return first
  if (early === 'old' && !first.id) return first
  // A webhook may beat the dispatch. But if an earlier run has waited for the key, the answer was meant for that run.
  const mayBeEarly = early && first.id && !first.wasAwaited
  if (mayBeEarly && !(await firstIn(home, waitersOf(key), { below: WAITER + since }))) return first
  const later = await firstIn(home, laterOf(key), { above: since })
  return later && fromValue(later)
}

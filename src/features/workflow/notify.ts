import { checkEffect } from '../../delivery/attempt.ts'
import { holdUntilCommit, openTransaction, type Transaction } from '../../delivery/transaction.ts'
import type { Link } from '../../model/envelope.ts'
import { pack, unpack } from '../../model/values.ts'
import type { Notifying } from '../../model/wake.ts'
import { currentTenant } from '../../runtime/context.ts'
import type { Connection, Engine } from '../../runtime/engine.ts'
import { repairNote } from '../../store/repairs.ts'
import { UsageError } from '../../support/errors.ts'
import { check, is } from '../../support/options.ts'
import { isEnding } from '../tracking/state.ts'
import { readOwnState, readState } from '../tracking/store.ts'
import { Log } from './log.ts'
import {
  hashKey,
  homeOfNotifications,
  latestPosition,
  ownerOf,
  storeNotification,
  unansweredWaits,
  waitOf,
  wakeWaiter,
  wakeWaiters,
} from './notifications.ts'

/** The tick's note for a call of `notify`. Only one of format 2 holds the notification itself. */
export type NotificationNote = Notifying & { kind: 'notification' | 'notifying' }

const MAX_BYTES = 256 * 1024
const MAX_HELD_READ_MS = 2000
const JOB_ID = /[\da-f]{8}-[\da-f]{4}-7[\da-f]{3}-[\da-f]{4}-[\da-f]{12}/

/** Checks the size of a notification or a message, and copies it. */
export function packSmall(value: unknown, what: string) {
  const { data, types, size } = pack(value, what)
  if (size > MAX_BYTES || (size > MAX_BYTES / 8 && Buffer.byteLength(JSON.stringify(data)) > MAX_BYTES))
    throw new UsageError(`${what} is over the limit of 256 KiB. Send a reference instead.`)
  return { data, types }
}

/** Resolves with whether this was the first notification for the key. */
export async function notifyKey(engine: Engine, key: string, data: unknown): Promise<boolean> {
  check('The key of notify()', key, is.label)
  checkEffect('notify()', 'Call it in this.step().')
  const packed = packSmall({ key, data }, 'The notification')
  const transaction = openTransaction()
  if (transaction) {
    holdUntilCommit(() => notifyKey(engine, key, (unpack(packed) as { data: unknown }).data))
    return isFirstSoFar(engine, key, transaction)
  }
  const faked = engine.recorder?.takeNotification(key, data)
  if (faked !== undefined) return faked

  const { home, notifying } = await prepare(engine, key)
  const { cipher } = engine
  const [at, id] = [await home.exactNow(), engine.newId()]
  const payload = (await cipher.hasKeys()) ? await cipher.seal(packed, ownerOf(notifying)) : packed
  const waiters = (await unansweredWaits(home, notifying, 2).next()).value ?? []
  if (waiters.length === 0) await checkTenant(home, notifying, key)
  const notification = { ...payload, at, id, wasAwaited: waiters.length > 0 || undefined }
  // Someone must finish this if the process dies. The wake-up of a lone waiter can, and costs less than a note.
  const [lone] = waiters.length === 1 && isOpenAt(at, waiters[0]) ? waiters : []
  const note = repairNote<NotificationNote>(at, id, { kind: 'notifying', ...notifying })
  await (lone ? wakeWaiter(home, lone, { ...notifying, notification }) : home.store.put([note]))
  const isFirst = await storeNotification(home, notifying, notification)
  await wakeWaiters(home, notifying, at, lone?.envelope)
  if (!lone) await home.store.delete([note]).catch(engine.events.report)
  return isFirst
}

/**
 * The answer to a held notification. Only its commit stores it, so two transactions at once may both be told true. So
 * is one whose read fails or is slow: it may need a connection of the very pool that the caller's transactions have used up.
 */
async function isFirstSoFar(engine: Engine, key: string, transaction: Transaction): Promise<boolean> {
  if (!transaction.noteOnce(JSON.stringify([currentTenant(), key]))) return false
  const { recorder } = engine
  if (recorder && !recorder.only) return !recorder.hasNotification(key)
  const { promise, resolve } = Promise.withResolvers<boolean>()
  const cancelTimer = engine.clock.after(MAX_HELD_READ_MS, () => resolve(true))
  // A backend that stays down is reported by the commit.
  prepare(engine, key).then(
    ({ notifying }) => resolve(notifying.after === undefined),
    () => resolve(true),
  )
  return promise.finally(cancelTimer)
}

/** A key often holds the id of the run that asked. If that is a tenant's and waits for it, the tenant was forgotten. */
async function checkTenant(home: Connection, { tenant: own, hash }: Notifying, key: string): Promise<void> {
  const id = own === undefined ? JOB_ID.exec(key)?.[0] : undefined
  const { job, tenant } = (id && (await readOwnState(home, id))?.state.envelope) || {}
  if (tenant === undefined) return
  const after = await latestPosition(home, { tenant, hash })
  const [waiter] = (await unansweredWaits(home, { tenant, hash, after }, 1).next()).value ?? []
  if (waiter?.envelope.id !== id || !isOpenAt(home.now(), waiter)) return
  throw new UsageError(
    `${job} ${id} waits for this key as the tenant "${tenant}", and would not hear a notification without one. Notify inside withTenant(), or name the tenant in the command or request.`,
  )
}

/** How many runs a notification for the key would answer now. */
export async function countWaiting(engine: Engine, key: string): Promise<number> {
  check('The key of notify()', key, is.label)
  const { home, notifying } = await prepare(engine, key)
  const ids = new Set<string>()
  for await (const waiters of unansweredWaits(home, notifying)) {
    const open = waiters.filter((waiter) => isOpenAt(home.now(), waiter))
    await Promise.all(open.map(async (waiter) => (await stillWaits(home, waiter)) && ids.add(waiter.envelope.id)))
  }
  return ids.size
}

async function prepare(engine: Engine, key: string): Promise<{ home: Connection; notifying: Notifying }> {
  const tenant = currentTenant()
  const hash = hashKey(key)
  const home = await homeOfNotifications(engine, tenant)
  return { home, notifying: { tenant, hash, after: await latestPosition(home, { tenant, hash }) } }
}

const isOpenAt = (at: number, waiter: Link | undefined) => waiter && (waitOf(waiter).until ?? Infinity) >= at

async function stillWaits(home: Connection, waiter: Link): Promise<boolean> {
  const { id, tenant } = waiter.envelope
  const connection = await home.engine.connection(waiter.connection ?? home.name, tenant)
  const state = (await readState(connection, id))?.state
  if (state?.envelope.id !== id || isEnding(state) || state.runNumber !== waitOf(waiter).run) return false
  return !(await Log.read(connection, state)).find(waitOf(waiter))
}

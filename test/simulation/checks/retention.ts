import { pruneBatches } from '../../../src/admin/batches.ts'
import { engineOf } from '../../../src/runtime/engine.ts'
import { runUntilQuiet } from '../settle-down.ts'
import { DAY_MS } from '../time.ts'
import { isExcused } from './excuses.ts'

/** The longest that the manual lets anything stay by itself. */
const retentionOf = (partition) => (partition.startsWith('notification/') ? 400 + 60 : 60) * DAY_MS
/** These grow with the config and not with the work: there is one item for each queue or schedule entry. */
const PERMANENT = /^(failed-queues|parking-queues|timetables|signals|naming-key)/
const WRITTEN_FIRST = /^(tenant\/[^/]+\/)?(jobs|tagged|inbox)\//
const MAY_STRAY = /^(failed\/|steps\/|(tenant\/[^/]+\/)?(jobs|tagged)\/|parked\/\S+ w\/)/

/** Does an operator's housekeeping, and checks that everything else leaves the store by itself. */
export async function checkRetention(world) {
  const { subjects, time, demand } = world
  const { manager } = world.spawn()
  for (const { id } of (await manager.failed.list({ limit: 1000 })).items) await manager.failed.forget(id)
  await pruneBatches(engineOf(manager), { finishedMs: 0 })
  const lasting = async () =>
    (await world.itemsIn()).filter((it) => !(it.ttlMs <= retentionOf(it.partition)) && !PERMANENT.test(it.partition))
  if ((await lasting()).length === 0) return

  // What does not expire may still be removed by a delayed message or by the tick.
  await time.sleep(16 * DAY_MS)
  await runUntilQuiet(world)
  await pruneBatches(engineOf(manager), { finishedMs: 0 })
  const items = await lasting()
  const unsent = items.filter((item) => isUnsent(world, item))
  for (const item of items) {
    const { partition, sort = '', value } = item
    const namedIn = (text) => subjects.find(({ ids }) => ids.values().some((id) => text.includes(id)))
    // The value of a child's entry names its parent.
    const subject = namedIn(`${partition} ${sort}`) ?? namedIn(value)
    const isItsInbox = partition.startsWith('inbox/') && unsent.some((it) => it.value.includes(partition.split('/')[1]))
    const isExplained = unsent.includes(item) || isItsInbox || (subject && isStray(subject, item))
    demand('retention', isExplained, `${partition} ${sort} stays for ever`)
  }
}

/** A worker may write one of these for a job that another delivery has finished. If it then dies or stalls, the item stays. */
function isStray(subject, { partition, sort }) {
  if (!MAY_STRAY.test(`${partition} ${sort}`) || subject.holds.length < 2) return false
  const causes = partition.startsWith('steps/') ? ['stalled'] : undefined
  return subject.world.meter
    .writersOfItem({ partition, sort })
    .some((process) => isExcused({ subject, process }, causes))
}

/** A record, its index entries and a message are written before they count, and stay if their writer gets no further. */
function isUnsent({ meter }, item) {
  const { partition, value } = item
  const isUntouched = partition.startsWith('job/') && (partition.endsWith('/body') || hasNeverRun(JSON.parse(value)))
  if (!isUntouched && !WRITTEN_FIRST.test(partition)) return false
  return meter.writersOfItem(item).some((it) => it.wasKilled || it.hasMetError || (it.hasStalled && it.isDead))
}

const hasNeverRun = ({ revision, status, inbox, attempts }) =>
  revision === 0 || (inbox && status === 'queued' && !attempts)

import { retryBatch } from '../../../src/admin/batches.ts'
import { engineOf } from '../../../src/runtime/engine.ts'
import { Subject, someJob } from '../subject.ts'
import { inOrder, someChain } from './jobs.ts'

/** `given` may fix the `members`, `allowFailures`, and whether it `cancels`. Resolves with the batch. */
export async function dispatchBatch(world, given = world.given) {
  const { chance, time } = world
  const batch = { allowFailures: given.allowFailures ?? chance.odds(0.5), members: [], callbacks: {} }
  const priority = chance.pick(undefined, 'low')
  const entries = someEntries(world, batch, given)
  // A member may also stand for a dispatch from outside the batch, which a cancel of the batch must not lose.
  const sharedKind = !given.members && chance.odds(0.1) && chance.pick('Unique', 'Debounced')
  if (sharedKind) entries.push(new Subject(world, 'ok', { batch, kind: sharedKind }))
  const outside =
    sharedKind && time.sleep(chance.below(200)).then(() => new Subject(world, 'ok', { kind: sharedKind }).dispatch())
  batch.members = entries.flat().flatMap((member) => [member, ...member.children])
  for (const member of batch.members) member.priority = priority
  world.batches.push(batch)

  const answer = await world.act((manager, process) => {
    const jobs = entries.map((it) => (Array.isArray(it) ? it.map((link) => link.toJob(process)) : it.toJob(process)))
    const builder = manager.batch(chance.odds(0.3) ? slowly(time, jobs) : jobs).name(`${world.batches.indexOf(batch)}`)
    for (const method of ['onSuccess', 'onFailure', 'onFinished']) {
      batch.callbacks[method] = callback(world)
      builder[method](process.jobs.Plain, { n: batch.callbacks[method].number })
    }
    if (priority) builder.priority(priority)
    return builder.allowFailures(batch.allowFailures).dispatch()
  })
  batch.id = answer?.id
  batch.isAcknowledged = answer !== undefined
  if (answer && (given.cancels ?? chance.odds(sharedKind ? 0.6 : 0.15))) {
    await time.sleep(chance.pick(0, chance.below(5000)))
    const isCancelled = await world.act(async (manager) =>
      (await manager.findBatch(answer.id)).cancel().then(() => true),
    )
    if (isCancelled) batch.cancelledAt = time.now
  }
  await outside
  return batch
}

/** A passing error halts a batch, and an operator retries it until the command has been answered. */
export async function haltAndRetry(world) {
  const members = [world.chance.pick('bad', ['ok', 'bad', 'ok']), 'ok', 'waiting', ['ok', 'ok']]
  const batch = await dispatchBatch(world, { members, allowFailures: false, cancels: false })
  for (const member of batch.members) member.isFixable = true
  const retry = async (manager) => {
    for (const failure of (await manager.failed.list()).items) {
      const subject = world.subjects[failure.data?.n]
      if (subject?.batch === batch) noteRetry(subject, failure)
    }
    batch.retriedAt ??= world.time.now
    return retryBatch(engineOf(manager), { batchId: batch.id })
  }
  if (batch.id)
    world.later(0, async () => {
      while ((await world.act(retry)) === undefined) await world.time.sleep(10_000)
    })
}

function noteRetry(subject, failure) {
  subject.failures.push(failure)
  subject.retriesByHand++
}

function someEntries(world, batch, given) {
  const { chance } = world
  const isLucky = chance.odds(0.4)
  const member = (facts) =>
    isLucky ? new Subject(world, 'ok', { batch, ...facts }) : someJob(world, { batch, ...facts })
  const behaving = (behaviour) => {
    const parent = new Subject(world, behaviour, { batch })
    const length = behaviour === 'adding' ? 1 + chance.below(2) : 0
    return Object.assign(parent, { children: Array.from({ length }, () => member({ parent })) })
  }
  const toEntry = (it) => (Array.isArray(it) ? inOrder(it.map(behaving)) : behaving(it))
  if (given.members) return given.members.map(toEntry)
  const entry = () => {
    if (chance.odds(0.2)) return behaving('adding')
    return !isLucky && chance.odds(0.25) ? someChain(world, { batch }) : member()
  }
  const entries = Array.from({ length: chance.below(5) }, entry)
  // Now and then there are enough members for a second shard.
  const extra = chance.odds(0.01) ? 256 : 0
  return [...entries, ...Array.from({ length: extra }, () => new Subject(world, 'ok', { batch, isQuick: true }))]
}

async function* slowly(time, jobs) {
  for (const job of jobs) yield jobs.length < 10 ? time.sleep(150).then(() => job) : job
}

/** A callback keeps what it saw of its batch in `sights`. */
function callback(world) {
  const sights = []
  const onStart = async (job) => sights.push({ at: world.time.now, ...(await job.batch().catch(() => ({}))) })
  return new Subject(world, 'ok', { isClaimed: true, sights, onStart })
}

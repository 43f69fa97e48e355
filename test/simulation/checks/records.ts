import { isDeepStrictEqual } from 'node:util'
import { DAY_MS } from '../time.ts'
import { checkOutput } from './output.ts'
import { hasFinished, isExcusedAsUnsent } from './tracking.ts'

const KEPT_MS = 15 * DAY_MS

/** Asks the public API for each tracked job that is unfinished, or whose record must still be kept. */
export async function checkRecords(world) {
  const { subjects, time, demand } = world
  const tracked = subjects.filter(({ isTracked, ids }) => isTracked && ids.size === 1)
  if (tracked.length === 0) return
  const process = world.spawnSheltered()
  for (const subject of tracked) {
    const last = subject.history.at(-1)
    if (last && hasFinished(last) && time.now > +last.finishedAt + KEPT_MS - DAY_MS) continue
    const [id] = subject.ids
    const record = await process.manager.findJob(id).catch(process.report)
    if (!record && isExcusedAsUnsent(subject)) continue
    if (!demand('records', record, `${subject} has no record`)) continue
    subject.history.push({ ...record, lives: subject.lives, seenAt: time.now })
    if (hasFinished(record)) await checkResult(subject, record, process.manager)
    if (subject.answer && record.status === 'completed') await checkOutput(subject, id, process.manager)
    await checkIndexes(subject, id, process)
  }
}

async function checkResult(subject, { id, status, skipped, result: recorded }, manager) {
  const { demand } = subject.world
  const result = await manager.result(id, { timeout: 1 }).catch(() => 'rejected')
  const expected = status === 'completed' && !skipped ? recorded : 'rejected'
  demand('results', isDeepStrictEqual(result, expected), `${subject} is ${status}, with the result ${result}`)
  demand('results', !subject.awaited || isDeepStrictEqual(subject.awaited, result), `${subject} gave two results`)
}

async function checkIndexes(subject, id, { manager, jobs }) {
  const { key, kind, number, world } = subject
  if (key) {
    const found = await manager.findJob(jobs[kind], key)
    world.demand('one key, one job', found?.id === id, `the key of ${subject} does not find it`)
  }
  if (subject.caller?.ids.size === 1 && subject.runs.length > 0) {
    const [parentId] = subject.caller.ids
    const { items } = await manager.listJobs({ parentId })
    world.demand(
      'records',
      items.some((it) => it.id === id),
      `the parent of ${subject} does not find it`,
    )
  }
  if (kind !== 'Tagged') return
  const { items } = await manager.listJobs({ tag: `job:${number}` })
  world.demand('records', items.length === 1 && items[0].id === id, `the tag of ${subject} finds ${items.length} jobs`)
}

/** Under `keepCompleted`, each job that has just completed has a note. */
export async function checkCompleted(world) {
  const { subjects, time, releases, demand } = world
  if (!releases[0].config.keepCompleted) return
  const notes = await world.itemsIn('completed/')
  for (const subject of subjects.filter(({ behaviour, isTracked }) => behaviour === 'ok' && !isTracked)) {
    const { completions, ids, troubles } = subject
    if (!completions.some(({ endedAt }) => endedAt > time.now - DAY_MS) || troubles.length > 0) continue
    demand(
      'keepCompleted',
      notes.some(({ value }) => ids.has(JSON.parse(value).id)),
      `${subject} has no note`,
    )
  }
}

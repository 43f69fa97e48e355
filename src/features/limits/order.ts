import { keyOf } from '../../store/keys.ts'
import { read, toValue } from '../../store/records.ts'
import { isPaused, recentSignals } from '../../store/signals.ts'
import { mapLimited } from '../../support/collections.ts'
import { take } from '../../support/streams.ts'
import { endOf, type Line, type LineNote, rankOf, type WaitingJob } from './line.ts'

// Who goes next in a line: the highest priority, in which the tenants' lanes take turns, each with its oldest job.

const TURN_LIFE_MS = 86_400_000
const READS_AT_ONCE = 25
/** How many jobs are read at a time when only the first of each lane is needed. */
const SKIPPING_PAGE = 4

/** The lane that was last served at one priority. */
const turnKey = (line: Line, rank: string) => keyOf<{ lane: string }>(`lines/${line.id}/turn`, rank)

/**
 * Up to `count` jobs that are next, all of one priority. It leaves out paused queues, whose jobs must not take the turns
 * of the other queues.
 */
export async function nextInLine(line: Line, whole: LineNote, count: number): Promise<WaitingJob[]> {
  const signals = whole.queues.length > 1 ? await recentSignals(line.connection) : {}
  const note = { ...whole, queues: whole.queues.filter((queue) => !isPaused(signals, queue)) }
  const wanted = note.hasTenants ? 1 : count
  const front = await take(line.waiters(note, { pageSize: wanted + 1 }), wanted)
  if (!front[0]) return []
  const rank = rankOf(front[0].lane)
  const next = note.hasTenants ? await inTurns(line, note, rank, count) : []
  return next.length > 0 ? next : front.filter(({ lane }) => rankOf(lane) === rank)
}

/** Records that the jobs up to this one have had their turns. */
export async function passTurn(line: Line, { hasTenants }: LineNote, last: WaitingJob | undefined): Promise<void> {
  if (!hasTenants || !last) return
  const content = { value: toValue({ lane: last.lane }), version: 'turn', ttlMs: TURN_LIFE_MS }
  await line.connection.store.put([{ ...turnKey(line, rankOf(last.lane)), ...content }])
}

async function inTurns(line: Line, note: LineNote, rank: string, count: number): Promise<WaitingJob[]> {
  const served = await read(line.connection, turnKey(line, rank))
  const firstsBetween = (above: string, below: string, wanted: number) => {
    const stretch = { above, below, pageSize: Math.min(wanted + 1, SKIPPING_PAGE) }
    return take(
      line.frontsOfLanes(note, (_, isFirst) => isFirst, stretch),
      wanted,
    )
  }
  const firsts = await firstsBetween(served ? endOf(served.lane) : rank, endOf(rank), count)
  if (served && firsts.length < count)
    firsts.push(...(await firstsBetween(rank, endOf(served.lane), count - firsts.length)))

  const share = Math.floor(count / firsts.length)
  if (share === 1) return firsts
  const lanes = await mapLimited(firsts, READS_AT_ONCE, ({ lane }) =>
    take(line.waiters(note, { above: lane, below: endOf(lane), pageSize: share + 1 }), share),
  )
  const placed = lanes.flatMap((jobs) => jobs.map((job, place) => ({ job, place })))
  return placed.sort((a, b) => a.place - b.place).map(({ job }) => job)
}

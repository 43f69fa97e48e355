import type { Task } from '../delivery/task.ts'
import { unparkTask } from '../delivery/unpark.ts'
import { lineTask } from '../features/limits/upkeep.ts'
import { relay } from '../features/outbox/relay.ts'
import { applyPause } from '../features/pause/pause.ts'
import { fireConfigured } from '../features/schedule/configured.ts'
import { scheduleTask } from '../features/schedule/due.ts'
import { within } from '../runtime/context.ts'
import type { Connection, Engine } from '../runtime/engine.ts'
import { copyNamingKey } from '../runtime/naming-key.ts'
import { read } from '../store/records.ts'
import type { Clock } from '../support/clock.ts'
import { mapLimited } from '../support/collections.ts'
import { toError } from '../support/errors.ts'
import { backlogKey, lagOn, readBacklog } from '../telemetry/backlog.ts'
import { takeLargeCounts } from '../telemetry/counts.ts'
import { printLag } from '../telemetry/metrics.ts'
import { rollUpStats } from '../telemetry/stats/history.ts'
import { reindexTask } from './reindex.ts'
import { repairTask } from './repairs.ts'
import { type RunContext, ShardRun, takeTurns } from './shard-run.ts'

interface TimeLimit {
  /** No page of work is begun after this long. What is left goes through the queue. Default: no limit. */
  budgetMs?: number | undefined
  /** Ends the budget early. */
  signal?: AbortSignal | undefined
}

export interface TickOptions extends TimeLimit {
  /** A connection to maintain, besides those that the configuration uses. */
  connection?: string | undefined
  /** Print how far behind the tasks are, in CloudWatch's embedded format. */
  printsMetrics?: boolean | undefined
}

const TENANTS_AT_ONCE = 10

const sweepTask: Task = {
  name: 'expired data',
  shards: () => ['all'],
  work: async ({ connection }) => ((await connection.store.sweep()) === true ? { cursor: undefined } : undefined),
}

const STORE_TASKS = [sweepTask, reindexTask]
const TASKS = [unparkTask, repairTask, lineTask, ...STORE_TASKS]

/** The maintenance of each minute. Any number may run at once. A task that fails holds up no other, and is thrown last. */
export function tick(
  engine: Engine,
  { connection: extra, printsMetrics = false, ...limit }: TickOptions = {},
): Promise<void> {
  const { clock } = engine
  const endsAt = clock.now() + (limit.budgetMs ?? Infinity)
  const stateName = engine.stateName(extra)
  const names = new Set([...engine.namesInUse(), ...(extra === undefined ? [] : [extra])])
  for (const [name, { relayTo }] of Object.entries(engine.config.connections)) {
    if (relayTo && names.has(relayTo)) names.add(name)
  }

  return guarded(clock, limit, async (context) => {
    const maintainAll = async (name: string) => {
      const connections = await engine.everyTenantOf(name, (error) => void context.guard(Promise.reject(error)))
      const duties = { carriesJobs: names.has(name), hasSchedules: name === stateName, printsMetrics }
      await mapLimited(connections, TENANTS_AT_ONCE, (connection, index) => {
        // Each tenant gets its share of the time that is left, so that one with a backlog holds up no other.
        const budgetMs = (endsAt - clock.now()) / Math.ceil((connections.length - index) / TENANTS_AT_ONCE)
        return within({ tenant: connection.tenant }, () =>
          withBudget(clock, { budgetMs, signal: context.signal }, (signal) =>
            maintain(connection, duties, { ...context, signal }),
          ),
        )
      })
    }
    await Promise.all(Array.from(new Set([...names, stateName]), (name) => context.guard(maintainAll(name))))
  })
}

async function maintain(
  connection: Connection,
  { carriesJobs, hasSchedules, printsMetrics }: Record<'carriesJobs' | 'hasSchedules' | 'printsMetrics', boolean>,
  context: RunContext,
): Promise<void> {
  const { config } = connection
  const { signal, guard } = context
  if (config.relayTo) return void (await guard(relay(connection, signal)))
  const hasQueues = carriesJobs && !config.inline
  const tasks = [...(hasQueues ? TASKS : STORE_TASKS), ...(hasSchedules ? [scheduleTask] : [])]
  await Promise.all(
    [
      runTasks(connection, tasks, context).then(async (isBehind) => {
        if (isBehind && printsMetrics) printLag(connection.engine, await lagOn([connection]))
      }),
      copyNamingKey(connection),
      ...(hasSchedules ? [fireConfigured(connection, context)] : []),
      ...(hasQueues ? [applyPause(connection), rollUpStats(connection, signal), takeLargeCounts(connection)] : []),
    ].map(guard),
  )
}

/** Resolves with whether some task may be behind. */
async function runTasks(connection: Connection, tasks: readonly Task[], context: RunContext): Promise<boolean> {
  const backlog = await readBacklog(connection)
  // Only a connection that workers take jobs from can hand work on, so any other finishes its own.
  const options = { ...context, connection, isTick: true, ...(connection.isPrivate && { signal: undefined }) }
  const runs: ShardRun[] = []
  const list = async (task: Task) => {
    const notes = new Map(backlog.filter((it) => it.task === task.name).map((it) => [it.shard, it]))
    for (const shard of new Set([...(await task.shards(connection)), ...notes.keys()])) {
      runs.push(new ShardRun(task, shard, notes.get(shard), options))
    }
  }
  await Promise.all(tasks.map(list).map(context.guard))
  await takeTurns(runs, options)
  return backlog.length > 0 || options.signal?.aborted === true
}

/** Goes on with one shard, unless it has caught up since its job was sent. */
export async function catchUp(
  connection: Connection,
  name: { task: string; shard: string },
  limit: TimeLimit,
): Promise<void> {
  const task = [...TASKS, scheduleTask].find((it) => it.name === name.task)
  const note = task && (await read(connection, backlogKey(name)))
  if (!note) return
  await guarded(connection.clock, limit, (context) =>
    takeTurns([new ShardRun(task, note.shard, note, { ...context, connection, isTick: false })], context),
  )
}

/** Runs work within its time, and then throws whatever its guard has caught. */
async function guarded(clock: Clock, limit: TimeLimit, work: (context: RunContext) => Promise<void>): Promise<void> {
  const errors: Error[] = []
  const guard = (task: Promise<unknown>) => task.catch((error: unknown) => errors.push(toError(error)))
  await withBudget(clock, limit, (signal) => work({ signal, guard, stopping: limit.signal }))
  if (errors.length === 1) throw errors[0]
  if (errors[0]) {
    throw new AggregateError(errors, `${errors.length} parts of the tick failed. The first: ${errors[0].message}`)
  }
}

function withBudget(
  clock: Clock,
  { budgetMs = Infinity, signal }: TimeLimit,
  work: (signal: AbortSignal | undefined) => Promise<void>,
): Promise<void> {
  if (budgetMs === Infinity) return work(signal)
  const timeUp = new AbortController()
  const cancel = clock.after(Math.max(0, budgetMs), () => timeUp.abort())
  return work(AbortSignal.any([timeUp.signal, ...(signal ? [signal] : [])])).finally(cancel)
}

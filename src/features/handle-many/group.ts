import { AsyncResource } from 'node:async_hooks'
import type { Attempt } from '../../delivery/attempt.ts'
import { DeliveryContext, type JobGroup } from '../../delivery/job-context.ts'
import type { Delivery } from '../../drivers/contract.ts'
import type { AnyJob } from '../../model/job.ts'
import { groupSizeOf } from '../../model/policy.ts'
import { chunk } from '../../support/collections.ts'

type Results = ReadonlyMap<AnyJob, unknown> | undefined

interface Member {
  readonly attempt: Attempt
  readonly result: PromiseWithResolvers<unknown>
  /** The wait for the others is not the job's own time, so its timeout starts only with the call. */
  readonly startTimeout: () => void
  /** Makes a call in the member's async context, so that it runs as the jobs' tenant and inside a trace. */
  readonly callInContext: (jobs: AnyJob[]) => Promise<Results>
}

/** A member may be stuck in its middleware, perhaps behind a lock that another member holds. */
const LONGEST_WAIT_MS = 5000

/**
 * Whether another job may have caused this attempt's failure, through a throw or a timeout of a call that they shared.
 */
export function mayHaveFailedForAnother(attempt: Attempt): boolean {
  return attempt.sharedCall === 'threw' || (attempt.sharedCall === 'running' && !attempt.choice)
}

async function callHandleMany({ context }: Attempt, jobs: AnyJob[]): Promise<Results> {
  const returned = await context.Class?.handleMany?.(jobs as never[])
  return returned instanceof Map ? returned : undefined
}

/** Deliveries that are processed separately, and are then passed to one call of `handleMany`. */
export class Group implements JobGroup {
  readonly deliveries: readonly Delivery[]
  readonly #expected: Set<Delivery>
  readonly #joined = new Map<Delivery, Member>()
  #cancelTimer: (() => void) | undefined

  constructor(deliveries: readonly Delivery[]) {
    this.deliveries = deliveries
    this.#expected = new Set(deliveries)
  }

  /** Adds a job to the call. The promise resolves with the job's result, or rejects as the call does. */
  join(delivery: Delivery, attempt: Attempt): Promise<unknown> {
    const result = Promise.withResolvers<unknown>()
    const callInContext = AsyncResource.bind((jobs: AnyJob[]) => callHandleMany(attempt, jobs))
    const called = Promise.withResolvers<void>()
    void attempt.withoutTimeout(() => called.promise)
    this.#joined.set(delivery, { attempt, result, startTimeout: called.resolve, callInContext })
    const leftMs = Math.min(attempt.timeoutMs, attempt.context.poll.deadline?.leftMs ?? Infinity)
    this.#cancelTimer ??= attempt.connection.clock.after(Math.min(LONGEST_WAIT_MS, leftMs / 2), () => this.#call())
    this.leave(delivery)
    return result.promise
  }

  leave(delivery: Delivery): void {
    this.#expected.delete(delivery)
    if (this.#expected.size === 0) this.#call()
  }

  /** Calls with those that have joined, in the order of their delivery. Any that join later get another call. */
  #call(): void {
    if (this.#joined.size === 0) return
    this.#cancelTimer?.()
    this.#cancelTimer = undefined
    const joined = this.deliveries.flatMap((delivery) => this.#joined.get(delivery) ?? [])
    this.#joined.clear()
    for (const { attempt, result } of joined) if (attempt.isAborted) result.reject(attempt.signal.reason)
    void callWith(joined.filter(({ attempt }) => !attempt.isAborted))
  }
}

async function callWith(members: readonly Member[]): Promise<void> {
  for (const { attempt, startTimeout } of members) {
    startTimeout()
    if (members.length > 1) attempt.sharedCall = 'running'
  }
  try {
    const results = await members[0]?.callInContext(members.map(({ attempt }) => attempt.job))
    for (const { attempt, result } of members) {
      attempt.sharedCall = undefined
      result.resolve(results?.get(attempt.job))
    }
  } catch (error) {
    for (const { attempt, result } of members) {
      // An outcome that the call chose for this job is kept. One that its middleware chooses after the throw is not.
      if (mayHaveFailedForAnother(attempt)) attempt.sharedCall = 'threw'
      result.reject(error)
    }
  }
}

/** Groups the jobs that one call of `handleMany` can take: those of one class and one tenant. */
export function groupsAmong(jobs: readonly DeliveryContext[]): Group[] {
  const groupable = jobs.filter(({ Class, envelope }) => Class?.handleMany && !envelope.alone)
  return [...Map.groupBy(groupable, ({ Class }) => Class)].flatMap(([Class, ofClass]) =>
    [...Map.groupBy(ofClass, ({ envelope }) => envelope.tenant).values()]
      .flatMap((ofTenant) => chunk(ofTenant, groupSizeOf(Class)))
      .map((own) => new Group(own.map(({ delivery }) => delivery))),
  )
}

/** Takes the place of `handle()` for a class that has `handleMany`. */
export function handleWithOthers(attempt: Attempt): Promise<unknown> {
  const { context } = attempt
  if (context instanceof DeliveryContext && context.group instanceof Group) {
    // On an ordered queue `alone` is kept in the store, so it was not known when the groups were made.
    if (!context.envelope.alone) return context.group.join(context.delivery, attempt)
    context.group.leave(context.delivery)
  }
  return callHandleMany(attempt, [attempt.job]).then((results) => results?.get(attempt.job))
}

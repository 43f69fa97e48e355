import { NonRetryableError } from '../../support/errors.ts'
import { WatchedPromise } from '../../support/watched-promise.ts'

/** The job or the workflow whose operations are watched. */
interface Watched {
  /** How many of its operations have settled. */
  settled(): number
  /** A workflow's code can be replayed, and waits only for its operations. A job's may race a step against any promise. */
  readonly isReplayed: boolean
  /** Told when the code awaits an operation that has failed already. */
  onErrorSeen?(error: unknown, name: string): void
}

type Site = { stack?: string }

interface Open {
  readonly name: string
  readonly promise: WatchedPromise<unknown>
  readonly doesWork: boolean
  /** How many operations had settled when it began. */
  readonly settled: number
  /** The stack at which the code asked for it. A workflow's steps go without, since a replay can tell more. */
  readonly askedAt: Site | undefined
  /** The stack at which its `then` was called, which `await` does not do. */
  takenAt?: Site
}

const MAX_NAMED = 5
const MAX_SITES = 8

/**
 * Finds the operations that a job has left behind by mistake. One that lost a race is no mistake. JavaScript does
 * not say what a promise was raced against, so this reports only those that cannot have lost one.
 */
export class Unawaited {
  readonly #open = new Set<Open>()
  readonly #unseenErrors = new Map<Open, unknown>()
  /** The operations that have succeeded, and that nobody has awaited so far. */
  readonly #unseenResults = new Set<Pick<Open, 'name'>>()
  readonly #watched: Watched
  readonly #asked = new Sites()
  readonly #taken = new Sites()

  constructor(watched: Watched) {
    this.#watched = watched
  }

  watch(name: string, doesWork: boolean, outcome: Promise<unknown>): Promise<unknown> {
    const watched = this.#watched
    const settled = watched.settled()
    const askedAt = watched.isReplayed && doesWork ? undefined : this.#asked.capture(settled)
    const promise = WatchedPromise.of(outcome)
    const open: Open = { name, promise, doesWork, settled, askedAt }
    promise.onThen = () => {
      open.takenAt = doesWork ? this.#taken.capture(watched.settled()) : {}
    }
    this.#open.add(open)
    const onSucceeded = () => {
      this.#open.delete(open)
      if (!promise.isAwaited) this.#noteUnseen(name, promise)
    }
    outcome.then(onSucceeded, (error: unknown) => {
      this.#open.delete(open)
      if (promise.isAwaited) return
      this.#unseenErrors.set(open, error)
      // The code sees an error only when it awaits it.
      promise.onAwait = () => this.#unseenErrors.delete(open) && watched.onErrorSeen?.(error, name)
    })
    return promise
  }

  /** A cheaper `watch`, for an operation that succeeded in an earlier delivery. */
  watchDone(name: string, outcome: Promise<unknown>): Promise<unknown> {
    const promise = WatchedPromise.of(outcome)
    this.#noteUnseen(name, promise)
    return promise
  }

  /**
   * Call this when `handle()` has returned. It throws if that was too early. For operations that were never awaited but
   * have succeeded, it only returns a warning: all the work is done, and a failure would undo it.
   */
  check(job: string): string | undefined {
    for (const error of this.#unseenErrors.values()) throw error
    const forgotten = [...this.#open].filter((open) => this.#isForgotten(open))
    if (forgotten.length > 0) throw notWaitedFor(job, forgotten)
    if (this.#unseenResults.size === 0) return undefined
    return `${job} never awaited ${namesOf([...this.#unseenResults])}, so its later code did not wait. Await each operation.`
  }

  /** Whether an async function or a `Promise.all` still waits for an operation. It has lost a race, or else nobody has awaited it. */
  get isInDoubt(): boolean {
    return this.#doubted.length > 0
  }

  errorForDoubted(job: string): Error {
    return notWaitedFor(job, this.#doubted)
  }

  get #doubted(): Open[] {
    return [...this.#open].filter(({ takenAt }) => !takenAt || isInside(takenAt, 'all|allSettled'))
  }

  #noteUnseen(name: string, promise: WatchedPromise<unknown>): void {
    const unseen = { name }
    this.#unseenResults.add(unseen)
    promise.onAwait = () => this.#unseenResults.delete(unseen)
  }

  #isForgotten({ promise, doesWork, settled, askedAt, takenAt }: Open): boolean {
    if (!promise.isAwaited) return true
    if (isInside(takenAt, 'race|any')) return false
    // It cannot have lost a race if nothing has settled since it began. And forEach() drops the promise of an async
    // callback, so nobody waits for an operation that was awaited only there.
    const hadNoRival = this.#watched.isReplayed && settled === this.#watched.settled()
    if (!doesWork) return hadNoRival && !takenAt && isInside(askedAt, 'forEach')
    return hadNoRival || (isInside(askedAt ?? takenAt, 'forEach') && !isInside(takenAt, 'all'))
  }
}

const notWaitedFor = (job: string, operations: readonly Open[]) =>
  new NonRetryableError(
    `${job} returned without waiting for ${namesOf(operations)}. Await each operation, and each function that begins one. In place of forEach() or map(), use for…of or Promise.all().`,
  )

function namesOf(operations: readonly { name: string }[]): string {
  const names = operations.slice(0, MAX_NAMED).map(({ name }) => `"${name}"`)
  return names.join(', ') + (operations.length > MAX_NAMED ? ` and ${operations.length - MAX_NAMED} more` : '')
}

const isInside = (site: Site | undefined, builtIn: string) =>
  new RegExp(`^\\s*at \\w+\\.(${builtIn}) \\(<anonymous>`, 'm').test(site?.stack ?? '')

/** A stack is costly to capture. Many operations at once come from a loop, so the later ones share a site. */
class Sites {
  #settled = -1
  #sites: Site[] = []

  capture(settled: number): Site {
    if (this.#settled !== settled) this.#sites = []
    this.#settled = settled
    if (this.#sites.length < MAX_SITES) Error.captureStackTrace(this.#sites[this.#sites.push({}) - 1] as Site)
    return this.#sites.at(-1) as Site
  }
}

import { NonRetryableError } from '../../support/errors.ts'
import { WatchedPromise } from '../../support/watched-promise.ts'

/** The job or the workflow whose operations are watched. */
interface Watched {
  /** How many of its operations have settled. */
  settled(): number
  /** A workflow's code waits for nothing else. A job's may also race a step against a timer, or any other promise. */
  readonly waitsOnlyForOperations: boolean
  /** Told when the code awaits an operation that has failed already. */
  onErrorSeen?(error: unknown, name: string): void
}

type Site = { stack?: string }

interface Open {
  readonly name: string
  readonly promise: WatchedPromise<unknown>
  readonly work: Work | undefined
}

/**
 * What is known of a step or a call: how many operations had settled when it began, and the stacks at which the code
 * asked for it and awaited it.
 */
interface Work {
  readonly settled: number
  readonly askedAt: Site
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
    const work: Work | undefined = doesWork ? { settled, askedAt: this.#asked.capture(settled) } : undefined
    const promise = WatchedPromise.of(outcome)
    promise.onThen = work && (() => Object.assign(work, { takenAt: this.#taken.capture(watched.settled()) }))
    const open = { name, promise, work }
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
    if (forgotten.length > 0) {
      throw new NonRetryableError(
        `${job} returned without waiting for ${namesOf(forgotten)}. Await each operation. In place of forEach(), use for…of or Promise.all().`,
      )
    }
    if (this.#unseenResults.size === 0) return undefined
    return `${job} never awaited ${namesOf([...this.#unseenResults])}, so its later code did not wait. Await each operation.`
  }

  #noteUnseen(name: string, promise: WatchedPromise<unknown>): void {
    const unseen = { name }
    this.#unseenResults.add(unseen)
    promise.onAwait = () => this.#unseenResults.delete(unseen)
  }

  #isForgotten({ promise, work }: Open): boolean {
    if (!promise.isAwaited) return true
    if (!work || isInside(work.takenAt, 'race|any')) return false
    // It cannot have lost a race if nothing has settled since it began. And forEach() drops the promise of an async
    // callback, so nobody waits for an operation that was awaited only there.
    const hadNoRival = this.#watched.waitsOnlyForOperations && work.settled === this.#watched.settled()
    return hadNoRival || (isInside(work.askedAt, 'forEach') && !isInside(work.takenAt, 'all'))
  }
}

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

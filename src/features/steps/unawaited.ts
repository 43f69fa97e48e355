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
    const onSettled = () => this.#open.delete(open)
    outcome.then(onSettled, (error: unknown) => {
      onSettled()
      if (promise.isAwaited) return
      this.#unseenErrors.set(open, error)
      // The code sees an error only when it awaits it.
      promise.onAwait = () => this.#unseenErrors.delete(open) && watched.onErrorSeen?.(error, name)
    })
    return promise
  }

  /** Call this when `handle()` has returned. It throws if that was too early. */
  check(job: string): void {
    for (const error of this.#unseenErrors.values()) throw error
    const names = [...this.#open].filter((open) => this.#isForgotten(open)).map(({ name }) => `"${name}"`)
    if (names.length === 0) return
    const more = names.length > MAX_NAMED ? ` and ${names.length - MAX_NAMED} more` : ''
    throw new NonRetryableError(
      `${job} returned without waiting for ${names.slice(0, MAX_NAMED).join(', ')}${more}. Await each operation. In place of forEach(), use for…of or Promise.all().`,
    )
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

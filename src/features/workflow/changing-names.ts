import { sleep } from '../../support/clock.ts'
import { NonRetryableError } from '../../support/errors.ts'
import { type Run, runOf, withRun } from './entries.ts'
import type { Journal } from './journal.ts'
import { rootNameOf } from './operation.ts'
import type { Identified } from './requests.ts'

/** Long enough for `Date.now()` to differ at the next replay. */
const PAUSE_MS = 2

/** UUIDs, random hex, random letters and digits, and numbers. */
const VALUES = /[\da-f-]{32,}|(?<![a-z\d])(?:[\da-f]{6,}(?![a-z\d])|(?=[a-z]*\d+[a-z])[a-z\d]{6,})|\d+/gi

/** A name without its numbers, times and random ids. */
const shapeOf = (kind: string, name: string) => `${kind} ${name.replace(VALUES, '#')}`

/**
 * Finds a name that differs at each replay, as one with `Date.now()` in it does. Its operation is new each time, and
 * looks like one in the log that the code no longer asks for. But so may one that a deploy has renamed. To tell them
 * apart, the code is replayed once more before that operation starts. Only a changing name then differs again.
 * A run that has passed this once is not held up again.
 */
export class ChangingNames {
  readonly #journal: Journal
  /** The operations of earlier deliveries that the code has not asked for so far. */
  readonly #unasked = new Set<string>()
  readonly #doubted: Run['doubted']
  #hasNewDoubt = false
  #byShape: Map<string, { op: string; name: string }[]> | undefined

  constructor(journal: Journal) {
    this.#journal = journal
    this.#doubted = runOf(journal.state).doubted
    const { log } = journal
    for (const { op } of [...log.entries, ...log.pending]) this.#unasked.add(op)
  }

  /** False once the code has asked for all that is in the log, as it nearly always has. */
  get isInDoubt(): boolean {
    return this.#hasNewDoubt || this.#unasked.size > 0
  }

  noteAsked(op: string): void {
    if (op === this.#doubted?.op) this.#unasked.clear()
    else this.#unasked.delete(op)
  }

  /** Resolves with whether these may start. If not, the code must be replayed first. It throws if a name has changed. */
  async mayStart(requests: readonly Identified[]): Promise<boolean> {
    if (this.#hasNewDoubt) return false
    const journal = this.#journal
    const after = journal.log.entries.length
    this.#byShape ??= await this.#readShapes()
    for (const request of requests) {
      const earlier = this.#lookalikeOf(request)
      if (earlier === undefined) continue
      this.#hasNewDoubt = true
      const isSecondLook = this.#doubted?.after === after
      await journal.commit((state) =>
        withRun(state, { doubted: isSecondLook ? undefined : { op: request.id.op, after } }),
      )
      if (isSecondLook) throw nameChanges(journal.job.envelope.job, earlier, request.name)
      await sleep(journal.job.connection.clock, PAUSE_MS)
      return false
    }
    return true
  }

  #lookalikeOf({ id, name, operation, isInsideStep }: Identified): string | undefined {
    const isNew = id.round === undefined && !this.#journal.log.findPending(id)
    if (!isNew || isInsideStep || rootNameOf(name) !== name) return undefined
    return this.#byShape?.get(shapeOf(operation.kind, name))?.find(({ op }) => this.#unasked.has(op))?.name
  }

  async #readShapes() {
    const { log } = this.#journal
    const all = [...log.ended.map(({ entry }) => entry), ...log.pending].filter(({ op }) => this.#unasked.has(op))
    const named = await Promise.all(all.map(async (it) => ({ ...it, name: await this.#journal.nameOf(it) })))
    return Map.groupBy(named, ({ kind, name }) => shapeOf(kind, name))
  }
}

const nameChanges = (job: string, earlier: string, name: string) =>
  new NonRetryableError(
    `${job} names an operation differently at each replay, first "${earlier}" and now "${name}", so it would run again each time. Leave times and random values out of the name, or get them from a step.`,
  )

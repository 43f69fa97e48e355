import type { Attempt } from '../../delivery/attempt.ts'
import { failure } from '../../model/outcome.ts'
import { flattenError, reviveError } from '../../model/stored-error.ts'
import { fieldOf, isError, NonRetryableError } from '../../support/errors.ts'

/** The operation that an error came from. */
export interface Source {
  readonly name: string
  /** The first operation that the code began after it had seen the error, if any. */
  readonly next: string | undefined
}

const MAX_CAUSES = 5

/** Traces an error that the code throws back to its operation, and tells whether the code has acted on it. */
export class Blame {
  readonly #begun: string[] = []
  readonly #firstMemberError = new Map<string, number>()
  readonly #sources = new WeakMap<object, { name: string; begun: number; next: string | undefined }>()

  /** A retry runs every failed member of a `callMany` again, so what counts is when the code saw the first of them. */
  noteMemberSeen(error: unknown, name: string): void {
    if (!this.#firstMemberError.has(name)) this.#firstMemberError.set(name, this.#begun.length)
    this.noteSeen(error, name)
  }

  noteBegun(name: string): void {
    this.#begun.push(name)
  }

  /** The code sees this error now. `next` is given if the step that threw it had acted on its cause. */
  noteSeen(error: unknown, name: string, next?: string): void {
    if (!isError(error)) return
    this.#sources.set(error, {
      name,
      begun: this.#firstMemberError.get(name) ?? this.#begun.length,
      next: next ?? this.#sources.get(error)?.next,
    })
  }

  /** It also finds an error that the code has wrapped as a `cause`. Only an operation that `counts` is `next`. */
  sourceOf(thrown: unknown, counts: (name: string) => boolean = () => true): Source | undefined {
    let error = thrown
    for (let depth = 0; depth < MAX_CAUSES && isError(error); depth++) {
      const source = this.#sources.get(error)
      if (source) return { name: source.name, next: source.next ?? this.#begun.slice(source.begun).find(counts) }
      error = fieldOf(error, 'cause') ?? (error instanceof AggregateError ? error.errors[0] : undefined)
    }
    return undefined
  }
}

/** Fails a job for good that has acted on its error, as by a refund. A retry would go on as if it had not. */
export function failWithoutRetry(attempt: Attempt, error: Error, next: string): void {
  const wouldRetry = attempt.number < attempt.policy.tries && !(error instanceof NonRetryableError)
  const stored = flattenError(error)
  const [what, remedy] = attempt.envelope.workflow ? ['workflow', 'Use replay'] : ['job', 'Dispatch it again']
  const why = `It was not retried, because the ${what} ran "${next}" after it saw this error. ${remedy} to start afresh, or retry with resume to go on anyway.`
  attempt.choose(
    failure('threw', wouldRetry ? reviveError({ ...stored, message: `${stored.message} (${why})` }) : error),
  )
}

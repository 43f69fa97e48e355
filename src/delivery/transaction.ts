import { DispatchError, failuresAmong } from '../model/dispatch-options.ts'
import { contextValue, currentContext, within } from '../runtime/context.ts'
import { toError } from '../support/errors.ts'
import { check, is } from '../support/options.ts'

/** Sends what was held, and answers for each job or batch. An answer that is an Error is a failure. */
type Release = () => Promise<readonly unknown[]>

const current = contextValue<Transaction>('transaction')

/** The transaction that a dispatch made now must wait for, unless it says `afterCommit: false`. */
export const openTransaction = (): Transaction | undefined => current.get()?.holder()

/**
 * Inside a transaction, keeps `work` for after the commit and returns true. It then runs in the caller's context, after
 * the transaction's jobs have been sent and after the work that was held before it.
 */
export function holdUntilCommit(work: () => Promise<unknown>): boolean {
  const transaction = openTransaction()
  const context = currentContext()
  transaction?.holdInOrder(async () => [await within(context, work)])
  return transaction !== undefined
}

/** The dispatches that wait for one call of `transaction()`. They have taken no lock, so dropping them leaves nothing. */
export class Transaction {
  readonly #outer: Transaction | undefined
  readonly #held: Release[] = []
  readonly #heldInOrder: Release[] = []
  #noted: Set<string> | undefined
  #isCommitted = false

  private constructor(outer: Transaction | undefined) {
    this.#outer = outer
  }

  static async run<Result>(work: () => Result | Promise<Result>): Promise<Result> {
    check('The argument of transaction()', work, is.function)
    const transaction = new Transaction(current.get())
    const result = await current.run(transaction, work)
    await transaction.#commit()
    return result
  }

  /** The nearest transaction that is still open. Work that nobody awaited may outlive the one that it began in. */
  holder(): Transaction | undefined {
    return this.#isCommitted ? this.#outer?.holder() : this
  }

  hold(release: Release): void {
    this.#held.push(release)
  }

  holdInOrder(release: Release): void {
    this.#heldInOrder.push(release)
  }

  /** Notes that something is held. Returns false if this transaction, or one around it, has noted it before. */
  noteOnce(what: string): boolean {
    for (let it: Transaction | undefined = this; it; it = it.#outer) if (it.#noted?.has(what)) return false
    this.#noted = (this.#noted ?? new Set<string>()).add(what)
    return true
  }

  async #commit(): Promise<void> {
    this.#isCommitted = true
    const outer = this.holder()
    const held = this.#held.splice(0)
    const inOrder = this.#heldInOrder.splice(0)
    if (outer) {
      for (const release of held) outer.hold(release)
      for (const release of inOrder) outer.holdInOrder(release)
      for (const what of this.#noted ?? []) outer.noteOnce(what)
      return
    }
    const run = (release: Release) => release().catch((error) => [toError(error)])
    const answers = (await Promise.all(held.map(run))).flat()
    for (const release of inOrder) answers.push(...(await run(release)))
    const failures = failuresAmong(answers)
    if (failures.length === 0) return
    throw new DispatchError(
      `The transaction was committed and the commit stands, but ${failures.length} of its ${answers.length} dispatches could not be sent.`,
      failures,
    )
  }
}

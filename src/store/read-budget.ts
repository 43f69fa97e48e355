import type { RangeOptions } from '../drivers/contract.ts'
import { contextValue } from '../runtime/context.ts'
import type { Connection } from '../runtime/engine.ts'
import type { Partition, TypedItem } from './keys.ts'
import { isMetered, scan } from './scan.ts'

const UNIT_BYTES = 4096

const current = contextValue<ReadBudget>('readBudget')

class OverBudgetError extends Error {}

/** How many read units a refresh of the dashboard may spend on things that users can make as large as they like. */
export class ReadBudget {
  /** Whether a read has been refused. */
  isExceeded = false
  #unitsLeft: number
  #last: Promise<unknown> = Promise.resolve()

  constructor(units: number) {
    this.#unitsLeft = units
  }

  /** Applies the budget to the reads of `work` that go through `withinBudget`. */
  run<Result>(work: () => Result): Result {
    return current.run(this, work)
  }

  /** A read's size is known only afterwards. So reads go one at a time, and only the last can overdraw the budget. */
  spend<Result>(read: () => Promise<Result>): Promise<Result> {
    const reading = this.#last.then(async () => {
      this.isExceeded ||= this.#unitsLeft <= 0
      if (this.isExceeded) throw new OverBudgetError('This refresh has read all that it may.')
      const result = await read()
      this.#unitsLeft -= Math.ceil(JSON.stringify([result]).length / UNIT_BYTES)
      return result
    })
    this.#last = reading.catch(() => {})
    return reading
  }
}

const budgetOn = (connection: Connection) => (isMetered(connection) ? current.get() : undefined)

export const hasBudget = (connection: Connection): boolean => budgetOn(connection) !== undefined

/** Makes a read, which must resolve with what it has read. If there is a budget and it is spent, this rejects. */
export const withinBudget = <Result>(connection: Connection, read: () => Promise<Result>): Promise<Result> =>
  budgetOn(connection)?.spend(read) ?? read()

export function unlessOverBudget(error: unknown): undefined {
  if (!(error instanceof OverBudgetError)) throw error
}

/** Like `scan`, for items of any size. Under a budget it reads them one by one, and ends early once that is spent. */
export async function* scanWithinBudget<Stored>(
  connection: Connection,
  partition: Partition<Stored>,
  range: Partial<RangeOptions> = {},
): AsyncGenerator<TypedItem<Stored>[]> {
  const pages = scan(connection.store, [partition], hasBudget(connection) ? { ...range, limit: 1 } : range)
  for (;;) {
    const page = await withinBudget(connection, () => pages.next()).catch(unlessOverBudget)
    if (!page || page.done) return
    yield page.value
  }
}

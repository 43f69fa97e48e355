import type { OpenContext } from '../contract.ts'
import { SharedPoll } from './shared-poll.ts'
import type { Database, Dialect, Link } from './sql.ts'

/** A database connection that several tenants may share. */
export interface SharedDatabase extends Database {
  /** Absent for SQLite, where tenants never share a database. */
  readonly poll?: SharedPoll | undefined
}

interface OpenLink {
  readonly link: Link
  readonly poll: SharedPoll
  readonly users: Set<Pick<OpenContext, 'onError'>>
}

/** Gives the tenants of one URL or pool the same link, and closes it when the last of them closes. */
export class SharedLinks {
  readonly #open = new Map<unknown, OpenLink>()

  take(
    source: unknown,
    dialect: Dialect,
    context: OpenContext,
    create: (onError: (error: Error) => void) => Link,
  ): SharedDatabase {
    const known = this.#open.get(source)
    const users = known?.users ?? new Set()
    const link = known?.link ?? create((error) => users.values().next().value?.onError(error))
    const poll = known?.poll ?? new SharedPoll({ dialect, link }, context.clock)
    const user = { onError: (error: Error) => context.onError(error) }
    users.add(user)
    this.#open.set(source, { link, poll, users })
    const close = async () => {
      if (!users.delete(user) || users.size > 0) return
      this.#open.delete(source)
      await link.close()
    }
    return { dialect, poll, link: { ...link, close } }
  }
}

import { AsyncLocalStorage } from 'node:async_hooks'
import { tenantRule } from '../model/tenant.ts'
import { check, is } from '../support/options.ts'

/** What the running code inherits from its callers: the tenant, and the values of any `contextValue`. */
export interface Context {
  readonly tenant?: string | undefined
  readonly [name: string]: unknown
}

// An app may hold two copies of this library, and both must see the same tenant and the same running job.
const STORAGE: unique symbol = Symbol.for('quayside.context')
const globals: typeof globalThis & { [STORAGE]?: AsyncLocalStorage<Context> } = globalThis
globals[STORAGE] ??= new AsyncLocalStorage()
const storage = globals[STORAGE]
const EMPTY: Context = {}

export const currentContext = (): Context => storage.getStore() ?? EMPTY

/** Runs `work` in exactly this context. It inherits nothing from the caller's. */
export const within = <Result>(context: Context, work: () => Result): Result => storage.run(context, work)

/** A typed value in the context. It lets a higher layer keep a value there without this one knowing its type. */
export function contextValue<Value>(name: string) {
  return {
    get: () => currentContext()[name] as Value | undefined,
    run: <Result>(value: Value, work: () => Result): Result => within({ ...currentContext(), [name]: value }, work),
  }
}

/**
 * Runs `work` as a tenant. The jobs that it dispatches run as that tenant too.
 *
 * @example
 * await withTenant('acme', () => dispatch(new SendReceipt({ orderId })))
 */
export function withTenant<Result>(id: string, work: () => Result): Result {
  check('A tenant id', id, tenantRule)
  check('The second argument of withTenant()', work, is.function)
  return within({ ...currentContext(), tenant: id }, work)
}

/** The tenant of the running job or of the enclosing `withTenant()`, or undefined if there is none. */
export const currentTenant = (): string | undefined => currentContext().tenant

/** Whether the current tenant may see something that `owner` owns. Code with no tenant is the operator and sees all. */
export function isVisible(owner: string | undefined): boolean {
  const tenant = currentTenant()
  return tenant === undefined || tenant === owner
}

/** Tenants that an operator's view leaves out, because their databases cannot be read. */
export const skippedTenants = contextValue<readonly string[]>('skippedTenants')

import { type Attempt, attemptOf } from '../../delivery/attempt.ts'
import type { AnyJob, JobMiddleware } from '../../model/job.ts'
import { excludeFromTimeout, withRetries } from '../../runtime/backend-error.ts'
import { part, tenantPart } from '../../store/keys.ts'
import { UsageError } from '../../support/errors.ts'
import { onDemand } from '../../support/on-demand.ts'
import { check, checkOptions, is, type Rule, rule } from '../../support/options.ts'
import { Cache } from './cache.ts'
import type { LimitDecision, LimitScope, ScopeOptions } from './scope.ts'

/** A job's code creates limits synchronously. What they do is large, and is loaded when the first is met. */
export const loadLimits = onDemand(() => import('./index.ts'))

interface Definition {
  readonly name: string
  /** The start of the stored key. */
  readonly kind: string
  /** The default of `shared`. */
  readonly isShared?: boolean
  readonly rules: Record<string, Rule>
  readonly required?: readonly string[]
}

const cacheRule = rule('the result of cache()', (value) => value instanceof Cache)
const SCOPE_RULES = {
  shared: is.boolean,
  global: is.boolean,
  whenBusy: rule('"wait" or "skip"', (value) => value === 'wait' || value === 'skip'),
}

/** A middleware that keeps state under a key, and makes a job wait without spending an attempt. */
export abstract class Limit implements JobMiddleware {
  readonly #kind: string
  readonly #cache: Cache
  readonly #key: string
  readonly #options: ScopeOptions
  readonly #isShared: boolean

  protected constructor(definition: Definition, store: Cache, key: string | number, options: ScopeOptions) {
    const { name, kind, rules, isShared = false, required = [] } = definition
    check(`The first argument of ${name}`, store, cacheRule)
    check(`The key of ${name}`, key, is.textOrNumber)
    checkOptions(name, options, { ...rules, ...SCOPE_RULES })
    for (const option of required)
      check(`The option "${option}" of ${name}`, Reflect.get(options, option), rules[option] as Rule)
    this.#kind = kind
    this.#cache = store
    this.#key = String(key)
    this.#options = options
    this.#isShared = options.shared ?? isShared
  }

  protected abstract admit(scope: LimitScope): Promise<LimitDecision>

  async handle(job: AnyJob, next: (job?: AnyJob) => Promise<void>): Promise<void> {
    const attempt = attemptOf(job)
    if (attempt.isFailedHook) return next(job)
    const { context, connection, envelope } = attempt
    const { cipher } = connection.engine
    const decision = await excludeFromTimeout(this.#scopeOf(attempt).then((scope) => this.admit(scope)))
    if (typeof decision === 'function') return decision(() => next(job))
    const shownKey = envelope.sealed === undefined ? this.#key : await cipher.hmac(this.#key)
    // An outcome that was chosen earlier takes precedence, so the job does not wait for this limit.
    if (attempt.choice || attempt.isAborted) return
    // A workflow meets its middleware each time that it wakes, and must not be dropped half done.
    const isUnderWay = context.state?.run !== undefined
    if (this.#options.whenBusy === 'skip' && !decision.mustWait && !isUnderWay) return
    context.heldBy = shownKey
    const wait = decision.join
    if (wait) context.line = { id: wait.line.id, join: async (next) => (await loadLimits()).join(context, next, wait) }
    job.defer(decision.waitSeconds)
  }

  async #scopeOf(attempt: Attempt): Promise<LimitScope> {
    const { engine } = attempt.connection
    const { cipher } = engine
    // Every job that names a limit must store its key in the same form. So that form cannot depend on whether this one
    // is encrypted: another class may share the key, and an encrypted workflow may call a class that is not.
    const isHashed = this.#isShared ? await cipher.hasKeys() : attempt.context.Class?.encrypted
    const key = isHashed ? await cipher.hmac(this.#key) : this.#key
    const { tenant, job } = attempt.envelope
    const isShared = this.#isShared
    const isGlobal = this.#options.global || undefined
    const name = this.#cache.connection ?? engine.stateName()
    if (isGlobal && engine.configOf(name).perTenant) {
      throw new UsageError(
        `"${name}" has a database for each tenant, so it cannot keep a global limit. Name a shared one: cache('name').`,
      )
    }
    const partition = `${this.#kind}/${isGlobal ? '*' : tenantPart(tenant)}/${isShared ? '*' : part(job)}/${part(key)}`
    const backend = await withRetries(() => engine.connection(name, tenant))
    return { attempt, backend, isShared, limit: { connection: name, tenant: backend.tenant, partition, isGlobal } }
  }
}

import type { ConnectionConfig, Driver } from '../drivers/contract.ts'
import type { BatchProgress } from '../model/batch-state.ts'
import { Cipher, type Owner } from '../model/cipher.ts'
import type { JobClass } from '../model/job.ts'
import type { OutgoingJob, Send } from '../model/outgoing.ts'
import type { StoredLine } from '../model/output.ts'
import { Registry } from '../model/registry.ts'
import { plainTenantRule } from '../model/tenant.ts'
import { type AdjustableClock, adjustable, type Clock } from '../support/clock.ts'
import { toError, UsageError } from '../support/errors.ts'
import { idSource } from '../support/ids.ts'
import { OpenCalls } from '../support/open-calls.ts'
import { check } from '../support/options.ts'
import { type Bulk, serializePerKey } from '../support/sharing.ts'
import { Backend } from './backend.ts'
import { checkConfig, connectionConfig, defaultConnectionName, type QueueConfig } from './config.ts'
import { contextValue, currentTenant, skippedTenants } from './context.ts'
import { Events } from './events.ts'
import { logEvents, stdoutLogger } from './logging.ts'
import { loadNamingKey } from './naming-key.ts'
import type { Recorder } from './recorder.ts'

export const ENGINE: unique symbol = Symbol.for('quayside.engine')

/** A backend together with its name and the engine that opened it. */
export class Connection extends Backend {
  readonly engine: Engine
  readonly name: string
  /** Set when each tenant has a backend of its own. */
  readonly tenant: string | undefined
  /** If true, no worker takes jobs from this connection. They run inline, or a test runs them. */
  isPrivate: boolean
  /** The progress of a large batch, which its members reuse for a moment. */
  lastBatchReading: { id: string; progress: BatchProgress; until: number } | undefined
  readonly #calls = serializePerKey<unknown, unknown>()

  constructor(engine: Engine, name: string, config: ConnectionConfig, driver: Driver, tenant?: string) {
    super(config, driver, engine.clock)
    this.engine = engine
    this.name = name
    this.tenant = tenant
    this.isPrivate = config.inline ?? false
  }

  /** Runs one `bulk` at a time under this name. Callers that come meanwhile share the next, and so do not conflict. */
  combine<Input, Output>(name: string, input: Input, bulk: Bulk<Input, Output>): Promise<Output> {
    return this.#calls(name, input, bulk as Bulk<unknown, Output>) as Promise<Output>
  }
}

/** The two calls that lead from the features back up to the executor, which calls the features in its turn. */
export interface Executor {
  /** Takes new jobs into their queue, and sets the result of each. */
  enqueue(connection: Connection, sends: readonly Send[], transaction?: unknown): Promise<void>
  /** Ends jobs that were taken out of their queue. Resolves with whether all of them could be ended. */
  discard(connection: Connection, jobs: readonly Omit<OutgoingJob, 'delayMs'>[]): Promise<boolean>
}

/** The connection of the job that is running. */
export const runningOn = contextValue<Connection>('connection')

/** What every part of one manager shares: its configuration, its jobs, its events and its open connections. */
export class Engine {
  /** The `QueueManager` of this engine. It is typed as `object` because this layer cannot import that class. */
  readonly manager: object
  readonly executor: Executor
  readonly config: QueueConfig
  readonly clock: AdjustableClock
  readonly appVersion: string | undefined
  readonly newId: () => string
  readonly jobs = new Registry((message) => this.events.warn(message))
  readonly events = new Events()
  readonly cipher: Cipher = new Cipher(
    () => this.#loadKeys(),
    (keys) => loadNamingKey(this, keys),
  )
  /** Called, and awaited, before the connections close. */
  readonly closers = new Set<() => unknown>()
  /** It stays set, although a closed engine opens its connections again when it is next used. */
  hasBeenClosed = false
  /** The calls that send or change something. `close()` waits for them, since their caller may not have. */
  readonly calls = new OpenCalls()
  /** If set, the engine uses only this connection, as its default. `stack` names a deployed stack to open it in. */
  scope: { readonly connection: string; readonly stack?: string | undefined } | undefined
  /** Takes dispatches in place of the backends, while a test fakes the queue. */
  recorder: Recorder | undefined
  /** False for the manager that stands in while the config has not been imported. */
  isConfigured = true
  /** True if `trackAll` is set by `quayside dev`, and not by the user's config. */
  tracksForDev = false
  /** A job that runs in the process which dispatched it need not be registered, so its class is remembered here. */
  readonly inlineClasses = new Map<string, JobClass>()
  /** The latest jobs that `runJob` has run, by id, so that a test can read their logs and streams. */
  readonly testRuns = new Map<string, { connection: Connection; job: Owner; lines: readonly StoredLine[] }>()
  readonly #configuredName: string
  readonly #opened = new Map<string, { name: string; connection: Promise<Connection> }>()

  constructor(manager: object, executor: Executor, config: QueueConfig, clock: Clock) {
    checkConfig(config)
    this.manager = manager
    this.executor = executor
    this.config = config
    this.#configuredName = defaultConnectionName(config)
    this.clock = adjustable(clock)
    this.appVersion = config.appVersion ?? (process.env.QUAYSIDE_APP_VERSION?.trim() || undefined)
    this.newId = idSource(this.clock)
    if (config.logger !== false) logEvents(this.events, config.logger ?? stdoutLogger)
    this.jobs.register(config.jobs ?? [])
    for (const [, Class] of this.jobs.entries()) if (Class.connection) this.configOf(Class.connection)
  }

  get defaultName(): string {
    return this.scope?.connection ?? this.#configuredName
  }

  /** The connection that keeps all failed jobs, if they do not stay in their own. */
  get failedName(): string | undefined {
    return this.config.failed === false ? undefined : this.config.failed?.connection
  }

  configOf(name: string): ConnectionConfig {
    return connectionConfig(this.config, name)
  }

  /**
   * The connection that holds a job, its locks and its batch. For an outbox that is its target, and otherwise itself.
   */
  homeOf(name: string): string {
    return this.configOf(name).relayTo ?? name
  }

  lambdaConnectionName(): string {
    const names = [this.homeOf(this.defaultName), ...Object.keys(this.config.connections)]
    const name = names.find((it) => this.configOf(it).fedByLambda)
    if (name === undefined) throw new UsageError('This needs an SQS connection. Add sqs() to the connections.')
    return name
  }

  /** The connection that stores state shared by all jobs: limits, channels and the schedule. */
  stateName(running = runningOn.get()?.name): string {
    // Workers on different connections must agree on it, so the configured default comes before a worker's own.
    const names = [this.scope?.stack ? this.defaultName : this.#configuredName, this.defaultName, running]
    // Skip inline connections. Their state is in one process, where other workers could not see it.
    const shared = names.find(
      (name) => name !== undefined && Object.hasOwn(this.config.connections, name) && !this.configOf(name).inline,
    )
    return this.homeOf(shared ?? this.defaultName)
  }

  /** Whether operations apply to this connection. With a `scope`, they apply to only one. */
  covers(name: string): boolean {
    return !this.scope || name === this.homeOf(this.defaultName)
  }

  requireConfig(): void {
    if (this.isConfigured) return
    throw new UsageError('Quayside is not configured. Import your queue.config.ts before you use the queue.')
  }

  connection(name: string, tenant: string | undefined): Promise<Connection> {
    // A job that is run by hand needs no configuration, even for its locks and a workflow's children.
    if (!runningOn.get()) this.requireConfig()
    const config = this.configOf(name)
    if (config.perTenant && tenant === undefined) {
      throw new UsageError(`"${name}" has a database for each tenant. Name one, with withTenant() or --tenant.`)
    }
    const key = config.perTenant ? `${tenant}/${name}` : `/${name}`
    let opened = this.#opened.get(key)
    if (!opened) {
      if (config.perTenant)
        check(`A tenant id on "${name}", which has a database for each tenant,`, tenant, plainTenantRule)
      if (runningOn.get()?.isClosed) {
        throw new UsageError(
          'This job has ended, and its manager has been closed since. Await all its work, and check this.signal.',
        )
      }
      opened = { name, connection: this.#open(name, config, config.perTenant ? tenant : undefined) }
      opened.connection.catch(() => this.#opened.delete(key))
      this.#opened.set(key, opened)
    }
    return opened.connection
  }

  /**
   * Opens a connection for the current tenant. If there is no current tenant and each has its own database, it opens
   * one for every tenant. With `onError`, a tenant that cannot be opened is left out, so that it does not stop the
   * others.
   */
  async everyTenantOf(name: string, onError?: (error: Error) => void): Promise<Connection[]> {
    const tenant = currentTenant()
    if (tenant !== undefined || !this.configOf(name).perTenant || !this.config.tenants) {
      return [await this.connection(name, tenant)]
    }
    const tenants = [...new Set(await this.config.tenants())].filter((id) => !skippedTenants.get()?.includes(id))
    for (const id of tenants) check('Each id from tenants()', id, plainTenantRule)
    const opening = tenants.map((id) =>
      this.connection(name, id).catch((cause: unknown) => {
        const error = new UsageError(`For the tenant "${id}": ${toError(cause).message}`, { cause })
        if (!onError) throw error
        onError(error)
        return []
      }),
    )
    return (await Promise.all(opening)).flat()
  }

  /** The connections that this configuration uses. One that is merely listed may not be reachable from here. */
  namesInUse(): string[] {
    if (this.scope) return [...new Set([this.defaultName, this.homeOf(this.defaultName)])]
    const names = [
      this.defaultName,
      ...this.jobs.entries().flatMap(([, Class]) => Class.connection ?? []),
      ...Array.from(this.#opened.values(), ({ name }) => name),
    ]
    return [...new Set(names.flatMap((name) => [name, this.homeOf(name)]))]
  }

  /** The connections to search for a job or a batch whose connection is not known. */
  async searchScope(name?: string): Promise<Connection[]> {
    const names = (name === undefined ? this.namesInUse() : [name]).map((it) => this.homeOf(it))
    return this.everyTenantOfEach(names)
  }

  async everyTenantOfEach(names: readonly string[]): Promise<Connection[]> {
    return (await Promise.all([...new Set(names)].map((it) => this.everyTenantOf(it)))).flat()
  }

  async close(): Promise<void> {
    this.hasBeenClosed = true
    // A job that runs inline is itself inside a call.
    const calls = runningOn.get() ? undefined : this.calls.ended()
    await Promise.allSettled([calls, ...Array.from(this.closers, async (closer) => closer())])
    const opened = await Promise.allSettled(Array.from(this.#opened.values(), ({ connection }) => connection))
    this.#opened.clear()
    await Promise.all(opened.map((it) => (it.status === 'fulfilled' ? it.value.close() : undefined)))
  }

  async #open(name: string, config: ConnectionConfig, tenant: string | undefined): Promise<Connection> {
    const driver = await config.open({
      clock: this.clock,
      tenant,
      stack: this.scope?.stack,
      onError: this.events.report,
    })
    return new Connection(this, name, config, driver, tenant)
  }

  async #loadKeys(): Promise<readonly string[]> {
    const { encryptionKeys, connections } = this.config
    if (encryptionKeys) return typeof encryptionKeys === 'function' ? encryptionKeys() : encryptionKeys
    return (
      (await Object.values(connections)
        .find((it) => it.encryptionKeys)
        ?.encryptionKeys?.({ stack: this.scope?.stack })) ?? []
    )
  }
}

export function engineOf(manager: { readonly [ENGINE]: Engine }): Engine {
  const engine: Engine | undefined = manager?.[ENGINE]
  if (engine) return engine
  throw new UsageError('Expected the manager that configureQueue() returns. Is it the default export of your config?')
}

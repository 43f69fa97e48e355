import { sleep, systemClock } from '../../support/clock.ts'
import { lazy } from '../../support/collections.ts'
import { namedError } from '../../support/errors.ts'
import { DEV_ENDPOINT_VARIABLE } from './deployed.ts'
import type { SqsOptions } from './options.ts'
import { regionIn } from './resources.ts'
import { avoidDeadSockets, type Command, type PooledClient } from './sockets.ts'

const ATTEMPT_TIMEOUT_MS = 8000
/** Limits a whole call, including the SDK's retries. It also covers users' own clients that have no timeout. */
const CALL_TIMEOUT_MS = 28_000
const MAX_SOCKETS = 256

type ServiceName = keyof NonNullable<SqsOptions['clients']>
export type Regions = { readonly [Name in ServiceName]?: string | undefined }

interface Client {
  readonly config: PooledClient['config'] & { region(): Promise<string> }
  send(command: unknown, options: object): Promise<unknown>
  destroy(): void
}

/** The fields of a request that may contain a region. If one does, the request is sent to that region. */
interface Target {
  readonly QueueUrl?: string
  readonly EventSourceArn?: string
  readonly FunctionName?: string
}

export interface CallOptions {
  /** Extra time before the call times out, for a long poll or a large upload. */
  readonly extraMs?: number
}

type ActionOf<Export> = Export extends `${infer Action}Command` ? Action : never
type CommandOf<Sdk, Action extends string> = Sdk[`${Action}Command` & keyof Sdk]
type InputOf<Command> = Command extends new (
  ...input: infer Input
) => unknown
  ? NonNullable<Exclude<Input, []>[0 & keyof Exclude<Input, []>]>
  : never
type OutputOf<Command> = Command extends new (
  input: never,
) => {
  resolveMiddleware(...stack: never[]): (input: never) => Promise<{ output: infer Output }>
}
  ? Output
  : never

export type Service<Sdk> = (<Action extends ActionOf<keyof Sdk>>(
  action: Action,
  input: InputOf<CommandOf<Sdk, Action>>,
  options?: CallOptions,
) => Promise<OutputOf<CommandOf<Sdk, Action>>>) & { region(): Promise<string> }

/** The AWS services, as `aws.sqs('GetQueueUrl', input)`. Each SDK package is loaded at its first request. */
export class Aws {
  readonly sqs = this.#service('sqs', () => import('./sdk/sqs.ts'))
  readonly dynamodb = this.#service('dynamodb', () => import('./sdk/dynamodb.ts'))
  readonly s3 = this.#service('s3', () => import('./sdk/s3.ts'))
  readonly lambda = this.#service('lambda', () => import('./sdk/lambda.ts'))
  readonly cloudformation = this.#service('cloudformation', () => import('./sdk/cloudformation.ts'))
  readonly secretsManager = this.#service('secretsManager', () => import('./sdk/secrets-manager.ts'))

  readonly #given: SqsOptions['clients']
  readonly #regions: Regions
  readonly #made: Client[] = []
  readonly #inFlight = new Set<(reason: Error) => void>()

  constructor(given: SqsOptions['clients'], regions: Regions) {
    this.#given = given
    this.#regions = regions
  }

  /** Runs a task, but rejects and aborts its signal if it times out or the connection closes. */
  within<Result>(timeoutMs: number, what: string, task: (signal: AbortSignal) => Promise<Result>): Promise<Result> {
    const controller = new AbortController()
    const { promise, resolve, reject } = Promise.withResolvers<Result>()
    const giveUp = (reason: Error) => {
      reject(reason)
      controller.abort()
    }
    const cancel = systemClock.after(timeoutMs, () =>
      giveUp(namedError('TimeoutError', `${what} got no answer from AWS within ${Math.round(timeoutMs / 1000)} s.`)),
    )
    this.#inFlight.add(giveUp)
    task(controller.signal).then(resolve, reject)
    return promise.finally(() => {
      cancel()
      this.#inFlight.delete(giveUp)
    })
  }

  close(): void {
    for (const giveUp of this.#inFlight) giveUp(namedError('ConnectionClosed', 'The SQS connection was closed.'))
    for (const client of this.#made) client.destroy()
  }

  #service<Sdk extends { Client: new (config: object) => unknown }>(
    name: ServiceName,
    load: () => Promise<Sdk>,
  ): Service<Sdk> {
    const { env } = process
    const ignoresEndpoints = env.AWS_IGNORE_CONFIGURED_ENDPOINT_URLS === 'true'
    const endpoint = ignoresEndpoints
      ? undefined
      : env[`AWS_ENDPOINT_URL_${name.replace(/[A-Z]/, '_$&').toUpperCase()}`] || env.AWS_ENDPOINT_URL || undefined
    const defaultRegion = env.AWS_REGION || undefined
    const devEndpoint = env[DEV_ENDPOINT_VARIABLE]

    const loadSdk = lazy(load)
    const clients = new Map<string | undefined, Client>()
    const connect = async (region = this.#regions[name] ?? defaultRegion) => {
      const sdk = await loadSdk()
      // Under `quayside dev`, ignore the user's own clients, which may point at a real account.
      const given = devEndpoint ? undefined : this.#given?.[name]
      let client = (given as Client | undefined) ?? clients.get(region)
      if (!client) {
        client = new sdk.Client(devEndpoint ? devClientConfig(devEndpoint) : clientConfig(endpoint, region)) as Client
        clients.set(region, client)
        this.#made.push(client)
      }
      return { commands: sdk as unknown as Record<string, new (input: unknown) => unknown>, client }
    }
    const call = (action: string, input: Target, { extraMs = 0 }: CallOptions = {}) =>
      this.within(CALL_TIMEOUT_MS + extraMs, action, async (abortSignal) => {
        const { commands, client } = await connect(
          regionIn(input.QueueUrl ?? input.EventSourceArn ?? input.FunctionName),
        )
        const Command = commands[`${action}Command`] as new (input: unknown) => Command
        const command = new Command(input)
        avoidDeadSockets(client, command)
        return client.send(command, { abortSignal, requestTimeout: ATTEMPT_TIMEOUT_MS + extraMs })
      })
    return Object.assign(call, { region: async () => (await connect()).client.config.region() }) as Service<Sdk>
  }
}

function clientConfig(endpoint: string | undefined, region: string | undefined): object {
  const agent = { keepAlive: true, maxSockets: MAX_SOCKETS }
  return {
    ...(endpoint && { endpoint, forcePathStyle: true }),
    ...(region && { region }),
    useQueueUrlAsEndpoint: false,
    requestHandler: { throwOnRequestTimeout: true, httpAgent: agent, httpsAgent: agent },
  }
}

/** Overrides each setting by which the user's environment could send a request elsewhere. */
export const devClientConfig = (endpoint: string): object => ({
  ...clientConfig(endpoint, 'us-east-1'),
  credentials: { accessKeyId: 'local', secretAccessKey: 'local' },
  useFipsEndpoint: false,
  useDualstackEndpoint: false,
})

export const isNamed = (error: unknown, ...names: string[]): boolean => names.includes((error as Error).name)

/** Returns a `catch` handler that resolves with undefined for errors with these names, and rethrows the others. */
export const ignoreErrors =
  (...names: string[]) =>
  (error: unknown): undefined => {
    if (!isNamed(error, ...names)) throw error
  }

/** Waits before a retry. It uses real time, whatever the connection's clock, because it is AWS that must recover. */
export const backOff = (attempt: number): Promise<void> =>
  sleep(systemClock, Math.min(2000, 50 * 2 ** attempt) * (0.5 + systemClock.random() / 2))

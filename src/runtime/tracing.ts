import type { Context, Span } from '@opentelemetry/api'
import { type Envelope, hasSecretErrors } from '../model/envelope.ts'
import { lazy } from '../support/collections.ts'
import { toError } from '../support/errors.ts'

type Api = typeof import('@opentelemetry/api')

const REGISTRY = Symbol.for('opentelemetry.js.api.1')

const loadApi = lazy((): Promise<Api | undefined> => import('@opentelemetry/api').catch(() => undefined))

/** Whether the app has registered a tracer. Until it has, the API is not even loaded. */
export const isTracing = (): boolean => Reflect.get(globalThis, REGISTRY)?.trace !== undefined

const OPERATION_TYPES = { dispatch: 'create', run: 'process' }

const attributesOf = (envelope: Envelope, queue: string, operation: keyof typeof OPERATION_TYPES) => ({
  'messaging.system': 'quayside',
  'messaging.operation.name': operation,
  'messaging.operation.type': OPERATION_TYPES[operation],
  'messaging.destination.name': queue,
  'messaging.message.id': envelope.id,
  'quayside.job': envelope.job,
})

/** Marks the dispatch in the caller's trace, and resolves with the context that carries that trace to the worker. */
export async function traceDispatch(envelope: Envelope, queue: string): Promise<Envelope['trace']> {
  const api = await loadApi()
  if (!api) return undefined
  const options = { kind: api.SpanKind.PRODUCER, attributes: attributesOf(envelope, queue, 'dispatch') }
  const span = api.trace.getTracer('quayside').startSpan(`dispatch ${envelope.job}`, options)
  const { traceId, spanId, traceFlags } = span.spanContext()
  span.end()
  // With `traceparent`, the trace also continues on a worker that has another propagator, or none.
  const carrier = { traceparent: `00-${traceId}-${spanId}-${traceFlags.toString(16).padStart(2, '0')}` }
  api.propagation.inject(api.trace.setSpan(api.context.active(), span), carrier)
  return carrier
}

/** The context of the dispatch. What the app's propagator finds in the envelope wins over `traceparent`. */
function dispatchContext(api: Api, { trace }: Envelope): Context {
  // Any producer may have written these fields, and propagators expect strings.
  const carrier = Object.fromEntries(Object.entries(trace ?? {}).filter(([, value]) => typeof value === 'string'))
  const [, traceId = '', spanId = '', flags = '0'] = carrier.traceparent?.split('-') ?? []
  const remote = { traceId, spanId, traceFlags: Number.parseInt(flags, 16), isRemote: true }
  const active = api.context.active()
  const base = api.isSpanContextValid(remote) ? api.trace.setSpanContext(active, remote) : active
  return api.propagation.extract(base, carrier)
}

/** Runs an attempt in a span that continues the dispatcher's trace. */
export async function traceRun<Result extends { kind: string; error?: Error }>(
  job: { readonly envelope: Envelope; readonly queue: string },
  run: () => Promise<Result>,
): Promise<Result> {
  const api = await loadApi()
  if (!api) return run()
  const { envelope, queue } = job
  const parent = dispatchContext(api, envelope)
  const dispatch = envelope.trace && api.trace.getSpanContext(parent)
  const options = {
    kind: api.SpanKind.CONSUMER,
    attributes: { ...attributesOf(envelope, queue, 'run'), 'quayside.attempt': (envelope.attempts ?? 0) + 1 },
    links: dispatch ? [{ context: dispatch }] : [],
  }
  return api.trace.getTracer('quayside').startActiveSpan(`run ${envelope.job}`, options, parent, async (span: Span) => {
    const noteError = (error: Error) => {
      span.setStatus({ code: api.SpanStatusCode.ERROR })
      // A workflow may have been given an encrypted child's error since the run began.
      const isSecret = hasSecretErrors(job.envelope)
      span.setAttribute('error.type', isSecret ? '_OTHER' : typeOf(error))
      if (!isSecret) span.recordException(error)
    }
    try {
      const result = await run()
      if (result.error) noteError(result.error)
      return result
    } catch (error) {
      noteError(toError(error))
      throw error
    } finally {
      span.end()
    }
  })
}

/** A subclass that sets no name is called `Error`. */
const typeOf = (error: Error) => (error.name === 'Error' && error.constructor.name) || error.name

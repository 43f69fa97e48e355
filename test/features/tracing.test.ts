import { context, propagation, SpanStatusCode, trace } from '@opentelemetry/api'
import { AsyncLocalStorageContextManager } from '@opentelemetry/context-async-hooks'
import { W3CBaggagePropagator, W3CTraceContextPropagator } from '@opentelemetry/core'
import { AWSXRayPropagator } from '@opentelemetry/propagator-aws-xray'
import { InMemorySpanExporter, SimpleSpanProcessor, TracerProvider } from '@opentelemetry/sdk-trace'
import { configureQueue, dispatch, memory } from 'quayside'
import { drain } from 'quayside/testing'
import { afterEach, expect, test } from 'vitest'
import { engineOf } from '../../src/runtime/engine.ts'
import { jobClass, raise } from './app.ts'
import { workflowClass } from './suites/workflows.ts'

const TRACE_ID = '5759e988bd862e3fe1be46a994272793'
const SPAN_ID = '53995c3f42cd8ad8'

afterEach(() => {
  for (const api of [trace, context, propagation]) api.disable()
})

async function traced(propagator, handle = undefined, statics = {}) {
  const exporter = new InMemorySpanExporter()
  trace.setGlobalTracerProvider(new TracerProvider({ spanProcessors: [new SimpleSpanProcessor({ exporter })] }))
  context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable())
  if (propagator) propagation.setGlobalPropagator(propagator)
  const Work = jobClass(handle, statics)
  const manager = configureQueue({
    connections: { memory: memory() },
    jobs: { Work },
    encryptionKeys: [Buffer.alloc(32).toString('base64')],
    logger: false,
  })
  const { transport } = await engineOf(manager).connection('memory', undefined)
  return { Work, manager, transport, spans: () => exporter.getFinishedSpans() }
}

test.for([
  ["W3C's propagator", new W3CTraceContextPropagator()],
  ["X-Ray's propagator", new AWSXRayPropagator()],
  ['no propagator', null],
])("with %s, a job's run continues the trace of its dispatch", async ([, propagator]) => {
  const { Work, manager, spans } = await traced(propagator)
  await dispatch(new Work())
  await drain(manager)
  const { traceId, spanId } = spans()[0].spanContext()
  expect(spans()).toMatchObject([
    { name: 'dispatch Work' },
    { name: 'run Work', parentSpanContext: { traceId, spanId } },
  ])
})

test.for([false, true])("a span has the job's error unless the job is encrypted (%s)", async (encrypted) => {
  const { Work, manager, spans } = await traced(null, () => raise('Card 4242 was declined'), { encrypted })
  await dispatch(new Work())
  await drain(manager)
  const { status, events, attributes } = spans()[1]
  expect(status.code).toBe(SpanStatusCode.ERROR)
  expect(JSON.stringify([status, events, attributes]).includes('4242')).toBe(!encrypted)
})

test("a workflow's span leaves out an error that it has from an encrypted child", async () => {
  const { Work, manager, spans } = await traced(null, () => raise('Card 4242 was declined'), { encrypted: true })
  const Flow = workflowClass((flow) => flow.call('pay', new Work()))
  manager.jobs.register({ Flow })
  await dispatch(new Flow())
  await drain(manager)
  const { status, events, attributes } = spans().findLast(({ name }) => name === 'run Flow')
  expect(status.code).toBe(SpanStatusCode.ERROR)
  expect(JSON.stringify([status, events, attributes])).not.toContain('Card 4242')
})

test.for([
  [false, 'CardDeclined'],
  [true, '_OTHER'],
])('spans follow the messaging conventions (encrypted: %s)', async ([encrypted, errorType]) => {
  class CardDeclined extends Error {}
  const { Work, manager, spans } = await traced(null, () => Promise.reject(new CardDeclined()), { encrypted })
  const { id } = await dispatch(new Work())
  await drain(manager)
  const shared = {
    'messaging.system': 'quayside',
    'messaging.destination.name': 'default',
    'messaging.message.id': id,
    'quayside.job': 'Work',
  }
  expect(spans().map(({ attributes }) => attributes)).toEqual([
    { ...shared, 'messaging.operation.name': 'dispatch', 'messaging.operation.type': 'create' },
    {
      ...shared,
      'messaging.operation.name': 'run',
      'messaging.operation.type': 'process',
      'quayside.attempt': 1,
      'error.type': errorType,
    },
  ])
  expect(spans()[1].links).toMatchObject([{ context: { spanId: spans()[0].spanContext().spanId } }])
})

test('baggage reaches the job', async () => {
  const seen = []
  const note = () => seen.push(propagation.getActiveBaggage()?.getEntry('plan').value)
  const { Work, manager } = await traced(new W3CBaggagePropagator(), note)
  const baggage = propagation.createBaggage({ plan: { value: 'pro, yearly' } })
  await context.with(propagation.setBaggage(context.active(), baggage), () => dispatch(new Work()))
  await drain(manager)
  expect(seen).toEqual(['pro, yearly'])
})

test("X-Ray's header is sent", async () => {
  const { Work, transport, spans } = await traced(new AWSXRayPropagator())
  await dispatch(new Work())
  const [{ body }] = await transport.reserve('default', 1, 0)
  expect(JSON.parse(body).trace['x-amzn-trace-id']).toContain(`Parent=${spans()[0].spanContext().spanId}`)
})

test.for([
  [{ 'x-amzn-trace-id': `Root=1-${TRACE_ID.slice(0, 8)}-${TRACE_ID.slice(8)};Parent=${SPAN_ID};Sampled=1` }, SPAN_ID],
  [{ traceparent: `00-${TRACE_ID}-${SPAN_ID}-01` }, SPAN_ID],
  [{ traceparent: 7, 'x-amzn-trace-id': {} }, undefined],
])("a worker with X-Ray's propagator runs a message that has %j", async ([fields, parentId]) => {
  const { manager, transport, spans } = await traced(new AWSXRayPropagator())
  const body = JSON.stringify({ v: 1, id: 'a', job: 'Work', dueAt: 0, trace: fields })
  await transport.send([{ queue: 'default', body, delayMs: 0 }])
  await drain(manager)
  expect(spans().map((span) => [span.name, span.parentSpanContext?.spanId])).toEqual([['run Work', parentId]])
})

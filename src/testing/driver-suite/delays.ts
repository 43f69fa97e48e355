import assert from 'node:assert/strict'
import type { DelayedMessage, Transport } from '../../drivers/contract.ts'
import {
  assertEmpty,
  assertNothingDue,
  assertWaited,
  bodiesOf,
  type Check,
  check,
  LONG_DELAY_MS,
  message,
  names,
  pause,
  send,
  settle,
  take,
  takeOne,
  tracksEachMessage,
} from './kit.ts'

/** Fails unless `wait` returns before this function's own timeout. */
async function assertWakes(transport: Transport, pollMs: number, signal?: AbortSignal): Promise<void> {
  const timeout = AbortSignal.timeout(10_000)
  await transport.wait?.(['high', 'default'], pollMs, AbortSignal.any(signal ? [signal, timeout] : [timeout]))
  assert.ok(!timeout.aborted, 'wait() did not end.')
}

export const delayChecks: Check[] = [
  check('tells the age of its oldest ready message, if it can', async ({ transport }) => {
    if (!transport.oldestReadyAgeMs) return
    const age = async () => transport.oldestReadyAgeMs?.('default')
    await send(transport, [message('later', { delayMs: LONG_DELAY_MS })])
    assert.equal(await age(), undefined)
    for (const delayMs of [0, 100]) {
      const dueAt = Date.now() + delayMs
      await send(transport, [message('old', { delayMs })])
      await pause(delayMs + 300)
      await send(transport, [message('new')])
      const ageMs = (await age()) ?? 0
      assert.ok(ageMs >= 250 && ageMs <= Date.now() - dueAt + 50, `The age is ${ageMs} ms.`)
      await take(transport, 2)
      assert.equal(await age(), undefined)
    }
  }),

  check('holds delayed messages until they are due, then keeps their order where it can', async ({ transport }) => {
    const bodies = names(25)
    const sentAt = Date.now()
    await send(transport, [
      message('much later', { delayMs: LONG_DELAY_MS }),
      ...bodies.map((body, index) => message(body, { delayMs: 1000, handle: `h${100 - index}` })),
    ])
    const first = await takeOne(transport)
    assertWaited(sentAt, 1000)
    assert.equal(await transport.delayed?.withdraw('h100'), undefined)
    const received = bodiesOf([first, ...(await take(transport, bodies.length - 1))])
    assert.deepEqual(tracksEachMessage(transport) ? received : received.sort(), bodies)
    await assertNothingDue(transport)
  }),

  check('never rounds a delay down', async ({ transport }) => {
    const sentAt = Date.now()
    await send(transport, [message('brief', { delayMs: 300 })])
    await takeOne(transport)
    assertWaited(sentAt, 300)
  }),

  check('lists delayed messages soonest first, if it can see them', async ({ transport }) => {
    if (!transport.delayed) return
    const bodies = names(12)
    await send(transport, [
      message('last', { delayMs: LONG_DELAY_MS }),
      message('ready'),
      message('elsewhere', { queue: 'mail', delayMs: LONG_DELAY_MS }),
      ...bodies.map((body) => message(body, { delayMs: LONG_DELAY_MS / 2 })),
    ])
    const listed: DelayedMessage[] = []
    let cursor: string | undefined
    do {
      const page = await transport.delayed.list('default', 5, cursor)
      assert.ok(page.items.length <= 5 && listed.length <= bodies.length + 1)
      listed.push(...page.items)
      cursor = page.cursor
    } while (cursor !== undefined)
    assert.deepEqual(bodiesOf(listed), [...bodies, 'last'])
    assert.ok(listed.every(({ queue }) => queue === 'default'))
    assert.ok(Math.abs((listed.at(-1)?.dueAt ?? 0) - Date.now() - LONG_DELAY_MS) < 60_000)
  }),

  check('withdraws a delayed message for one caller only, if it can see them', async ({ transport }) => {
    const { delayed } = transport
    if (!delayed) return
    await send(transport, [
      message('lower', { queue: 'mail', delayMs: LONG_DELAY_MS, handle: 'handle' }),
      message('upper', { queue: 'mail', delayMs: LONG_DELAY_MS, handle: 'HANDLE' }),
      message('ready', { handle: 'ready' }),
    ])
    const answers = await Promise.all(names(5).map(() => delayed.withdraw('handle')))
    assert.deepEqual(
      answers.flatMap((answer) => (answer ? [answer.queue, answer.body] : [])),
      ['mail', 'lower'],
    )
    assert.deepEqual(bodiesOf((await delayed.list('mail', 10)).items), ['upper'])
    assert.equal(await delayed.withdraw('unknown'), undefined)
    assert.equal(await delayed.withdraw('ready'), undefined)

    const retry = message('retry', { delayMs: LONG_DELAY_MS, handle: 'retry' })
    await settle(transport, [{ action: 'replace', delivery: await takeOne(transport), message: retry }])
    assert.equal((await delayed.withdraw('retry'))?.body, 'retry')
    await assertEmpty(transport)
  }),

  check('ends a wait at its signal, if it can wait', async ({ transport }) => {
    await assertWakes(transport, LONG_DELAY_MS, AbortSignal.abort())
    await assertWakes(transport, LONG_DELAY_MS, AbortSignal.timeout(50))
  }),

  check('ends a wait in time for a message that was sent before or during it', async ({ transport }) => {
    await assertNothingDue(transport)
    await send(transport, [message('before')])
    await assertWakes(transport, 200)
    assert.equal((await takeOne(transport)).body, 'before')

    await assertNothingDue(transport)
    const sendSoon = () => pause(50).then(() => send(transport, [message('during')]))
    await Promise.all([assertWakes(transport, 200), sendSoon()])
    assert.equal((await takeOne(transport)).body, 'during')
  }),
]

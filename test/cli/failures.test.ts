import { withTenant } from 'quayside'
import { expect, test, vi } from 'vitest'
import { sqliteBackend } from '../support/backends/sqlite.ts'
import { isFullSize } from '../support/size.ts'
import { times } from '../support/times.ts'
import { useBackend } from './operator.ts'
import { Broken } from './queue.config.ts'

const { open } = useBackend(sqliteBackend)
const workMended = (operator) =>
  operator.run('queue:work --stop-when-empty --concurrency=200', { env: { MENDED: 'yes' } })

test('queue:failed filters, groups and shows failures, and their text stays text', async () => {
  const operator = await open()
  await operator.fail(times(3, (n) => new Broken({ n, error: `Timeout on order ${n}` })))
  const [id] = await operator.fail([new Broken({ error: 'Declined \x1b[2J\x1b]0;owned\x07' })], 'mail')

  expect(await operator.report('queue:failed --queue=mail --since=1h')).toMatchObject([{ id }])
  expect(await operator.report('queue:failed --error=TIMEOUT --job=Broken')).toHaveLength(3)
  expect(await operator.report('queue:failed --group-by=error')).toMatchObject([{ count: 3 }, { count: 1 }])
  for (const { stdout } of [await operator.run('queue:failed'), await operator.run(`queue:failed ${id}`)]) {
    expect(stdout).toContain('Declined')
    expect(stdout).not.toContain('\x1b')
  }
})

test('errors are grouped by their causes, and not by the addresses in them', async () => {
  const operator = await open()
  const errors = [
    ...['ETIMEDOUT', 'ETIMEDOUT', 'ETIMEDOUT', 'ENOTFOUND'].map((cause) => ({ error: 'fetch failed', cause })),
    ...['ada', 'bo'].map((name) => ({ error: `No mailbox ${name}@example.com` })),
  ]
  await operator.fail(errors.map((data) => new Broken(data)))
  expect(await operator.report('queue:failed --group-by=error')).toMatchObject([
    { name: 'Error: fetch failed: ETIMEDOUT', count: 3 },
    { name: 'Error: No mailbox #', count: 2 },
    { name: 'Error: fetch failed: ENOTFOUND', count: 1 },
  ])
})

test('--error-group selects exactly one group of errors, by its id or its name', async () => {
  const operator = await open()
  const errors = [
    'Payment failed',
    'Payment failed',
    'Payment failed: card stolen',
    'Stripe said 402',
    'Stripe said 429',
  ]
  await operator.fail(errors.map((error) => new Broken({ error })))
  const groups = await operator.report('queue:failed --group-by=error')
  expect(groups.map(({ count }) => count)).toEqual([2, 1, 1, 1])
  expect((await operator.queue.failed.list({ group: 'Error: Payment failed' })).items).toHaveLength(2)
  expect(await operator.report(`queue:retry all --error-group=${groups[0].id.toUpperCase()} --force`)).toEqual({
    retried: 2,
  })
})

test('queue:retry, queue:forget and queue:flush act on what they are given', async () => {
  const operator = await open()
  const [first, second] = await operator.fail(times(5, (n) => new Broken({ n, error: n < 4 ? 'Timeout' : 'Declined' })))

  expect(await operator.report(`queue:retry ${first}`)).toEqual({ retried: 1 })
  expect(await operator.run(`queue:forget ${second} ${first}`)).toMatchObject({
    code: 1,
    stdout: '1 failed job forgotten.\n',
  })
  expect(await operator.report('queue:retry all --dry-run')).toEqual({ retried: 0, matched: 3 })
  expect(await operator.run('queue:retry all')).toMatchObject({ code: 2, stderr: expect.stringContaining('--force') })
  expect(await operator.report('queue:retry ALL --error=Timeout --rate=100 --force')).toEqual({ retried: 2 })
  expect(await operator.report('queue:flush --hours=1 --force')).toEqual({ forgotten: 0 })
  expect(await operator.report('queue:flush --force')).toEqual({ forgotten: 1 })
  expect((await workMended(operator)).lines('mended').toSorted()).toEqual(['0', '2', '3'])
})

test('queue:retry-batch mends a batch', async () => {
  const operator = await open()
  const batch = await operator.queue
    .batch(times(2, (n) => new Broken({ n })))
    .allowFailures()
    .dispatch()
  await operator.fail([new Broken({ n: 9 })])
  expect(await operator.report(`queue:retry-batch ${batch.id} --force`)).toEqual({ retried: 2 })
  await workMended(operator)
  expect(await batch.fresh()).toMatchObject({ finished: true, failedJobs: 0 })
})

test('queue:retry-batch also runs the members that a failure had skipped', async () => {
  const operator = await open()
  const batch = await operator.queue.batch(times(3, (n) => new Broken({ n }))).dispatch()
  await operator.queue.work({ maxJobs: 1 })
  await operator.queue.work({ stopWhenEmpty: true })
  expect(await batch.fresh()).toMatchObject({ failedJobs: 1, skippedJobs: 2 })
  expect(await operator.report(`queue:retry-batch ${batch.id} --dry-run`)).toEqual({ retried: 0, matched: 3 })
  expect(await operator.report(`queue:retry-batch ${batch.id} --force`)).toEqual({ retried: 3 })
  expect((await workMended(operator)).lines('mended').toSorted()).toEqual(['0', '1', '2'])
})

test("--tenant reaches that tenant's failures alone", async () => {
  const operator = await open()
  const [acme] = await withTenant('acme', () => operator.fail([new Broken({})]))
  await withTenant('globex', () => operator.fail([new Broken({})]))
  expect(await operator.report('queue:flush --tenant=globex --force')).toEqual({ forgotten: 1 })
  expect(await operator.report('queue:failed')).toMatchObject([{ id: acme }])
})

test('queue:retry all streams failures through a small heap, and loses none when it is killed', {
  timeout: 180_000,
}, async () => {
  const operator = await open()
  const [count, length] = isFullSize ? [20_000, 4000] : [500, 200_000]
  await operator.fail(times(count, (n) => new Broken({ n, padding: '.'.repeat(length) })))
  // The records come to over 100 MB.
  const env = { NODE_OPTIONS: `${process.env.NODE_OPTIONS} --max-old-space-size=64` }

  const killed = operator.start(`queue:retry all --force --rate=${count / 5}`, { env })
  await vi.waitUntil(async () => (await operator.queue.size()).ready >= count / 4, { timeout: 60_000 })
  expect(await killed.kill('SIGKILL')).toMatchObject({ code: 'SIGKILL' })
  expect((await operator.report('queue:retry all --force', { env })).retried).toBeGreaterThan(0)

  const runs = (await workMended(operator)).lines('mended')
  expect([runs.length, new Set(runs).size]).toEqual([count, count])
  expect(await operator.report('queue:failed')).toEqual([])
})

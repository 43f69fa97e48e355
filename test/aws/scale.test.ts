import { join } from 'node:path'
import { expect, test, vi } from 'vitest'
import { QueueManager } from '../../src/manager.ts'
import { systemClock } from '../../src/support/clock.ts'
import { useBackend } from '../cli/operator.ts'
import { jobs, Say } from '../cli/queue.config.ts'
import { sqsBackend } from '../support/backends/sqs.ts'
import { Process } from '../support/process.ts'
import { isFullSize } from '../support/size.ts'
import { times } from '../support/times.ts'

vi.setConfig({ testTimeout: 300_000 })
const { open } = useBackend(sqsBackend)

const inSmallHeap = ({ env }, ...args) =>
  new Process(process.execPath, ['--max-old-space-size=64', join(import.meta.dirname, 'small-heap.ts'), ...args], {
    env,
  }).ended

test('one tick sends 50,000 jobs that were parked for the same minute', async () => {
  const operator = await open()
  const anHourAgo = { ...systemClock, now: () => Date.now() - 3_600_000 }
  const producer = new QueueManager({ connections: { sqs: operator.space.connect() }, jobs }, anHourAgo)
  await producer.dispatchMany(
    times(50_000, (n) => new Say({ text: `${n}`.padEnd(1500, '.') })),
    { delay: 3600 },
  )
  await producer.close()

  expect(await inSmallHeap(operator, 'tick')).toMatchObject({ code: 0, stderr: '' })
  expect(await operator.queue.size()).toEqual({ ready: 50_000, delayed: 0, reserved: 0 })
})

// At either size, the jobs' data is 100 MB, which is more than the heap holds.
const [MEMBERS, MEMBER_BYTES] = isFullSize ? [200_000, 500] : [25_000, 4000]

test(`a batch of ${MEMBERS} jobs is dispatched from a stream`, async () => {
  const operator = await open()
  const dispatcher = await inSmallHeap(operator, 'batch', `${MEMBERS}`, `${MEMBER_BYTES}`)
  expect(dispatcher).toMatchObject({ code: 0, stderr: '' })
  expect(await operator.queue.findBatch(dispatcher.stdout.trim())).toMatchObject({
    totalJobs: MEMBERS,
    finished: false,
  })
  expect(await operator.queue.size()).toMatchObject({ ready: MEMBERS })
})

import { join } from 'node:path'
import { expect, test } from 'vitest'
import { Process } from '../support/process.ts'
import { scratchDirectory } from '../support/scratch.ts'
import { isFullSize } from '../support/size.ts'

test('a workflow reads more results of callMany than its heap could hold', { timeout: 300_000 }, async () => {
  const [count, heapMb] = isFullSize ? [400, 256] : [100, 80]
  const script = join(import.meta.dirname, 'large-results.ts')
  const args = [`--max-old-space-size=${heapMb}`, script, join(scratchDirectory(), 'jobs.sqlite'), `${count}`]
  const worker = await new Process(process.execPath, args).ended
  expect(worker.code, worker.stderr).toBe(0)
  expect(worker.json).toEqual({ seen: count, length: count * 1_000_000 })
})

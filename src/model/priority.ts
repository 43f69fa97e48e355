import { UsageError } from '../support/errors.ts'
import { rule } from '../support/options.ts'

export const PRIORITIES = ['high', 'normal', 'low'] as const

/** Jobs of a higher priority go first. */
export type Priority = (typeof PRIORITIES)[number]

export const priorityRule = rule('"high", "normal" or "low"', (value) => PRIORITIES.includes(value as Priority))

/** A class's statics have been checked by the time that it has jobs. */
export const priorityOf = (Class: { priority?: string }) => Class.priority as Priority | undefined

export const priorityOnFifo = (job: string, queue: string): UsageError =>
  new UsageError(
    `${job} has a priority, but the FIFO queue "${queue}" runs its jobs in order. Remove the priority, or use another queue.`,
  )

import type { JobClass } from '../model/job.ts'
import { currentTenant } from '../runtime/context.ts'
import type { Engine } from '../runtime/engine.ts'
import { digest } from '../support/ids.ts'
import { replayingAttempt } from './attempt.ts'
import { storedName } from './labels.ts'

/** A dispatch with a key, or a `send` with a `messageId`. */
interface KeyedEffect {
  readonly verb: string
  readonly Class: JobClass | undefined
  readonly key: readonly unknown[]
}

/** Whether the running code is a workflow's own, where an effect with this key must be run by `asStep`. */
export const needsStep = (key: string | undefined): boolean => key !== undefined && replayingAttempt() !== undefined

/** A key is kept only for so long, and a replay after that would repeat the effect. So the workflow's log keeps it too. */
export async function asStep<Result>(
  engine: Engine,
  { verb, Class, key }: KeyedEffect,
  work: () => Promise<Result>,
): Promise<Result> {
  const attempt = replayingAttempt()
  if (!attempt) return work()
  const hash = digest(JSON.stringify([currentTenant(), key]))
  const shown = Class ? `${engine.jobs.nameOf(Class)} ${await storedName(engine, Class, 'The key', hash)}` : hash
  return attempt.effect(`${verb} ${shown}`, work)
}

import type { Attempt } from '../../delivery/attempt.ts'
import { toFailedOutcome } from '../../delivery/final-outcome.ts'
import { JobContext } from '../../delivery/job-context.ts'
import { reportOutcome } from '../../delivery/report.ts'
import type { Envelope } from '../../model/envelope.ts'
import { failure } from '../../model/outcome.ts'
import { namedError } from '../../support/errors.ts'
import { derivedId, timeOfId } from '../../support/ids.ts'
import { recordFailure } from '../failed/records.ts'
import { logAbout } from '../output/writing.ts'
import { hasFailed } from './entries.ts'
import type { Journal } from './journal.ts'
import { partName, rootNameOf } from './operation.ts'
import type { Operations, Undoable } from './operations.ts'

/**
 * The code of a workflow that is being undone. `found` has the steps that a replay has reached, oldest first. An undo
 * that fails for good becomes a failed job, and the others still run.
 */
export async function undoSteps(
  attempt: Attempt,
  operations: Operations,
  found: readonly Undoable[],
): Promise<Map<string, unknown>> {
  const failures = new Map<string, unknown>()
  for (const { name, step, result } of found.toReversed()) {
    const { undo, ...settings } = step
    await operations
      .withTries(partName(name, 'undo'), {
        ...settings,
        kind: 'undo',
        async work(context) {
          await undo?.(result as never, context)
          logAbout(attempt, 'info', `${attempt.envelope.job} undid the step "${name}"`)
        },
      })
      .catch((error: unknown) => failures.set(name, error))
  }
  return failures
}

/** Leaves a failed job for each step that could not be undone. */
export async function reportFailedUndos(
  journal: Journal,
  found: readonly Undoable[],
  failures: Map<string, unknown>,
): Promise<void> {
  const reached = new Set(found.map(({ name }) => name))
  for (const { entry } of journal.log.ended) {
    if (!entry.hasUndo || hasFailed(entry)) continue
    const name = rootNameOf(await journal.nameOf(entry))
    const cause = failures.get(name)
    const why = failures.has(name) ? 'its undo failed' : 'the code no longer reaches it, or gives it no undo'
    if (failures.has(name) || !reached.has(name))
      await recordFailedUndo(journal.job, entry.op, `The step "${name}" was not undone, because ${why}.`, cause)
  }
}

/** The workflow kept failing, or killing its worker, while it was being undone. */
export const reportUnfinishedUndos = (job: JobContext): Promise<void> =>
  recordFailedUndo(job, '', 'The workflow could not be run to undo its steps. Its record shows which were undone.')

async function recordFailedUndo(workflow: JobContext, op: string, message: string, cause?: unknown): Promise<void> {
  const { id, job, tenant, sealed, sealsErrors } = workflow.envelope
  const envelope: Envelope = {
    v: 1,
    id: derivedId(timeOfId(id) || 0, JSON.stringify(['undo', id, op])),
    job: `${job} (undo)`,
    dueAt: workflow.connection.now(),
    data: { workflowId: id },
    tenant,
    sealsErrors: sealed !== undefined || sealsErrors,
    undoOf: id,
  }
  const context = new JobContext(workflow.poll, workflow.queue, envelope)
  const outcome = failure('threw', Object.assign(namedError('UndoError', message), cause !== undefined && { cause }))
  if (workflow.connection.engine.config.failed !== false)
    await recordFailure(context, await toFailedOutcome(context, outcome))
  reportOutcome(context, outcome)
}

import { isExcused, isWithin } from './excuses.ts'
import { valuesOf } from './notifications.ts'

/** When a workflow is cancelled or fails for good, each finished step is undone exactly once, newest first. */
export function checkUndos(subject, failures, demand) {
  const { nodes, history, ids, hooks } = subject
  const steps = nodes.filter(({ undo }) => undo)
  const undos = steps.flatMap((step) => step.undos)
  const status = history.at(-1)?.status
  if (status !== 'cancelled' && status !== 'failed')
    return demand('undo', undos.length === 0, `${subject} is ${status}`)

  const isReported = failures.some(({ data }) => ids.has(data?.workflowId))
  for (const step of steps)
    checkStep(step, subject, isReported, (holds, detail) =>
      demand('undo', holds, `${step.name} of ${subject} ${detail}`),
    )
  for (const older of steps) {
    for (const newer of steps.filter((step) => step.undos.length > 0 && isAfter(step, older))) {
      const isEarly = older.undos[0]?.began < Math.min(...newer.undos.map(({ ended }) => ended ?? Infinity))
      demand('undo, newest first', !isEarly, `${older.name} of ${subject} was undone before ${newer.name}`)
    }
  }
  const began = Math.min(...undos.map(({ startedAt }) => startedAt))
  const late = nodes.flatMap(({ bodies }) => bodies).filter(({ startedAt }) => startedAt > began)
  demand('undo', isWithin(0, late, ['stalled']), `a step of ${subject} started after an undo`)
  // A run that was cancelled after a retry by hand had its `failed()` in an earlier life.
  if (status === 'cancelled' && subject.retriesByHand > 0) return
  const afterHook = undos.filter(({ startedAt }) => startedAt > hooks.at(-1)?.at)
  demand('undo', isWithin(0, afterHook, ['stalled']), `failed() of ${subject} came before an undo`)
}

/** Whether the step first ran when the other's result was known. */
const isAfter = (step, other) => valuesOf(other)[0]?.seen < step.bodies[0].began

function checkStep(step, subject, isReported, demand) {
  const { bodies, undos, undo, options } = step
  const ended = undos.filter(({ endedAt }) => endedAt !== undefined)
  const tries = undo === 'bad' ? (options?.tries ?? 1) : 1
  demand(isWithin(tries, ended), `was undone ${ended.length} times`)
  const stored = valuesOf(step)[0]?.value
  const isItsOwn = ({ value }) => (stored ? value === stored : bodies.some((body) => body.value === value))
  demand(undos.every(isItsOwn), 'was undone with another result')
  if (ended.length > 0) return demand(undo === 'ok' || isReported, 'has an undo that failed, and no failed job')
  // A try whose result was lost with its worker is not undone. A workflow whose workers keep dying says what it left.
  const finished = bodies.filter(({ value }) => value)
  const isLost = () => !stored && isWithin(0, finished)
  demand(isLost() || (isReported && isExcused({ subject })), 'was not undone')
}

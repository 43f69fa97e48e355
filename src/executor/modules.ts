import { onDemand } from '../support/on-demand.ts'

// The large features. A plain job's cold start reads none of them.

export const loadTracking = onDemand(() => import('../features/tracking/index.ts'))
export const loadWorkflows = onDemand(() => import('../features/workflow/index.ts'))
export const loadOutput = onDemand(() => import('../features/output/tracked-output.ts'))
export const loadDedupe = onDemand(() => import('../features/dedupe/index.ts'))
export const loadLimits = onDemand(() => import('../features/limits/index.ts'))

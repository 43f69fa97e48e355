/** The result of one check by `quayside doctor`. */
export interface Finding {
  /** The name of the check. */
  readonly check: string
  readonly status: 'ok' | 'warning' | 'problem'
  /** What was found and, unless it is `ok`, the remedy. */
  readonly detail: string
}

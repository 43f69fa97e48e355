import { HttpError } from '../../access.ts'

export const PAGE_SIZE = 25

export function required(value: string | undefined, name: string): string {
  if (value === undefined) throw new HttpError(400, `The parameter "${name}" is missing.`)
  return value
}

/** The read units that a refresh spends on records, logs and messages. One more item of 400 KB keeps it under 200. */
export const RECORD_UNITS = 75

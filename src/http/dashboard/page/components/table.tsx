import type { ComponentChildren } from 'preact'
import { useRef, useState } from 'preact/hooks'
import { useIsPointingAtRow } from '../pointer.ts'

type SortValue = string | number | null | undefined

interface Props<Row> {
  rows: readonly Row[]
  /** Identifies a row across refreshes, so that a focused button never passes to the row that takes its place. */
  keyOf(row: Row): string
  columns: Record<string, (row: Row) => ComponentChildren>
  /** The columns by which the user may sort. Text goes from A to Z at first, and numbers from the largest. */
  sortBy?: Record<string, (row: Row) => SortValue>
  /** The buttons at the end of a row. */
  actions?: (row: Row) => ComponentChildren
}

interface Order {
  heading: string
  isDescending: boolean
}

/** Each table's order, by its sortable headings, so that it outlasts a visit to another screen. */
const orders = new Map<string, Order>()

/** On a narrow screen, each row becomes a list of labelled values. */
export function Table<Row>({ rows, keyOf, columns, sortBy = {}, actions }: Props<Row>) {
  const entries = Object.entries(columns)
  const name = Object.keys(sortBy).join()
  const [order, setOrder] = useState(orders.get(name))
  const { shown, hidden } = useStillRows(sorted(rows, order && sortBy[order.heading], order), keyOf)
  const sort = (heading: string) => {
    const isText = rows.some((row) => typeof sortBy[heading]?.(row) === 'string')
    const next = { heading, isDescending: order?.heading === heading ? !order.isDescending : !isText }
    orders.set(name, next)
    setOrder(next)
  }
  const direction = order?.isDescending ? 'descending' : 'ascending'
  return (
    <div class="table">
      {hidden > 0 && <span class="held">{hidden} new, once you point away</span>}
      <table>
        <thead>
          <tr>
            {entries.map(([heading]) => (
              <th key={heading} aria-sort={order?.heading === heading ? direction : undefined}>
                {sortBy[heading] ? (
                  <button type="button" class="plain" onClick={() => sort(heading)}>
                    {heading}
                  </button>
                ) : (
                  heading
                )}
              </th>
            ))}
            {actions && (
              <th>
                <span class="hidden">Actions</span>
              </th>
            )}
          </tr>
        </thead>
        <tbody>
          {shown.map(({ key, row, isGone }) => (
            <tr key={key} class={isGone ? 'gone' : undefined}>
              {entries.map(([heading, cell]) => (
                <td key={heading} data-label={heading} inert={isGone}>
                  {cell(row)}
                </td>
              ))}
              {actions && (
                <td>
                  <div class="actions">{actions(row)}</div>
                </td>
              )}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  )
}

/** Rows without a value come last in either direction. */
function sorted<Row>(rows: readonly Row[], valueIn: ((row: Row) => SortValue) | undefined, order: Order | undefined) {
  if (!valueIn) return rows
  return rows.toSorted((first, second) => {
    const [a = null, b = null] = [valueIn(first), valueIn(second)]
    if (a === null || b === null) return Number(a === null) - Number(b === null)
    const ascending = typeof a === 'string' ? a.localeCompare(String(b)) : a - Number(b)
    return order?.isDescending ? -ascending : ascending
  })
}

/** While the user points at a row, rows keep their places: their values change, but none comes, goes or moves. */
function useStillRows<Row>(rows: readonly Row[], keyOf: (row: Row) => string) {
  const latest = new Map(rows.map((row) => [keyOf(row), row]))
  const placed = useRef(latest)
  if (!useIsPointingAtRow()) placed.current = latest
  const shown = Array.from(placed.current, ([key, row]) => ({
    key,
    row: latest.get(key) ?? row,
    isGone: !latest.has(key),
  }))
  return { shown, hidden: [...latest.keys()].filter((key) => !placed.current.has(key)).length }
}

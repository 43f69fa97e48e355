import type { ComponentChildren } from 'preact'
import { useEffect, useState } from 'preact/hooks'
import type { Page, Reads } from '../../api.ts'
import { clockTime } from '../format.ts'
import { usePolling } from '../polling.ts'
import { currentLocation, href } from '../router.ts'
import { Empty, Hint, Live } from './basics.tsx'

/** One request looks through only so many jobs. This many are made without asking, while none finds a match. */
const PAGES_UNASKED = 25

type ListName = { [Name in keyof Reads]: Reads[Name]['reply'] extends Page<unknown> ? Name : never }[keyof Reads]

interface Props<Name extends ListName> {
  name: Name
  query: Reads[Name]['query']
  /** The labels of the links to the first page and the next. Without them, the URL's cursor is another list's. */
  pager: [first: string, next: string] | undefined
  /** Shown when there is nothing to list. */
  empty: ComponentChildren
  children(page: Reads[Name]['reply']): ComponentChildren
  /** Shown below the list, even when it is empty. */
  footer?(page: Reads[Name]['reply']): ComponentChildren
}

/** A live page of a list. It passes over empty pages by itself, and then refreshes only the page on which it stopped. */
export function List<Name extends ListName>({ name, query, pager, empty, children, footer }: Props<Name>) {
  const { screen, query: inUrl } = currentLocation()
  const cursor = pager && inUrl.cursor
  const [search, setSearch] = useState({ cursor, pagesLeft: PAGES_UNASKED, startedAt: Date.now() })
  const polled = usePolling(name, { ...query, cursor: search.cursor })
  const goesOnAt = polled.data?.items.length === 0 ? polled.data.cursor : undefined
  const goOn = (pagesLeft: number) => setSearch({ ...search, cursor: goesOnAt, pagesLeft })
  useEffect(() => {
    if (goesOnAt && search.pagesLeft > 0) goOn(search.pagesLeft - 1)
  }, [goesOnAt])

  const nothingYet = (
    <Empty>
      No match so far.{' '}
      {search.pagesLeft === 0 && (
        <button type="button" onClick={() => goOn(PAGES_UNASKED)}>
          Keep looking
        </button>
      )}
    </Empty>
  )
  return (
    <Live polled={polled}>
      {(page) => (
        <>
          {page.items.length > 0 ? children(page) : page.cursor ? nothingYet : <Empty>{empty}</Empty>}
          {search.cursor !== cursor && (
            <Hint>
              The pages before this one had no match at {clockTime(search.startedAt, true)}, and are not refreshed.
            </Hint>
          )}
          {pager && (cursor || (page.cursor && !goesOnAt)) && (
            <nav class="pager" aria-label="Pages">
              {cursor && <a href={href(screen, { ...inUrl, cursor: undefined })}>{pager[0]}</a>}
              {page.cursor && <a href={href(screen, { ...inUrl, cursor: page.cursor })}>{pager[1]}</a>}
            </nav>
          )}
          {footer?.(page)}
        </>
      )}
    </Live>
  )
}

import type { FunctionComponent } from 'preact'
import { useEffect, useRef, useState } from 'preact/hooks'
import type { Query, Session } from '../api.ts'
import { setViewer } from './client.ts'
import { ActionProvider } from './components/actions.tsx'
import { usePolling } from './polling.ts'
import { href, navigate, useLocation } from './router.ts'
import { Batches } from './screens/batches.tsx'
import { Delayed } from './screens/delayed.tsx'
import { Failed } from './screens/failed.tsx'
import { Jobs } from './screens/jobs.tsx'
import { Overview } from './screens/overview/overview.tsx'
import { Run } from './screens/run/run.tsx'
import { Schedules } from './screens/schedules.tsx'
import { SessionContext } from './session.ts'

interface Screen {
  name: string
  title: string
  View: FunctionComponent<{ query: Query }>
  /** The tab that it belongs to, if it has none of its own. */
  tab?: string
}

const OVERVIEW: Screen = { name: 'overview', title: 'Overview', View: Overview }
const SCREENS: Screen[] = [
  OVERVIEW,
  { name: 'jobs', title: 'Jobs', View: Jobs },
  { name: 'job', title: 'Job', View: Run, tab: 'jobs' },
  { name: 'failed', title: 'Failed', View: Failed },
  { name: 'batches', title: 'Batches', View: Batches },
  { name: 'delayed', title: 'Delayed', View: Delayed },
  { name: 'schedules', title: 'Schedules', View: Schedules },
]
const THEME_KEY = 'quayside-theme'

export function App() {
  const { screen: name, query } = useLocation()
  const screen = SCREENS.find((it) => it.name === name) ?? OVERVIEW
  const { data, error } = usePolling('session', {})
  // The last session stays while the next tenant's is read, so that the header does not jump.
  const known = useRef<Session | undefined>(undefined)
  if (data && !known.current) setViewer(data.viewer)
  known.current = data ?? known.current
  const session = known.current
  useEffect(() => {
    document.title = `${screen.title} · Quayside`
  }, [screen])

  return (
    <ActionProvider>
      <header>
        <strong>Quayside</strong>
        <nav aria-label="Sections">
          {SCREENS.filter(({ tab }) => !tab).map((it) => (
            <a
              key={it.name}
              href={href(it.name)}
              aria-current={it.name === (screen.tab ?? screen.name) ? 'page' : undefined}
            >
              {it.title}
            </a>
          ))}
        </nav>
        {session && <TenantPicker session={session} screen={screen.tab ?? screen.name} tenant={query.tenant} />}
        <ThemeSwitch />
      </header>
      <main class="stack" tabIndex={-1}>
        <h1 class="hidden">{screen.title}</h1>
        {!session && error && (
          <p class="notice bad" role="alert">
            {error.message} {query.tenant && <a href={href(screen.name, { tenant: undefined })}>Remove the tenant</a>}
          </p>
        )}
        {data && data.unreachable.length > 0 && (
          <p class="notice warn" role="alert">
            These tenants are left out, because their databases cannot be read: {data.unreachable.join(', ')}. The cause
            is in the server's log.
          </p>
        )}
        {data?.isIndexing && (
          <p class="notice warn" role="status">
            Lists may leave out jobs from before the upgrade, until the tick has indexed them.
          </p>
        )}
        {session && (
          <SessionContext.Provider value={session}>
            <screen.View key={JSON.stringify(query)} query={query} />
          </SessionContext.Provider>
        )}
      </main>
    </ActionProvider>
  )
}

function TenantPicker({ session, screen, tenant }: { session: Session; screen: string; tenant: string | undefined }) {
  if (session.viewer !== undefined) return <span class="soft">Tenant {session.viewer}</span>
  return (
    <>
      <input
        key={tenant}
        type="search"
        class="tenant"
        aria-label="Tenant"
        placeholder="All tenants"
        list="tenants"
        defaultValue={tenant ?? ''}
        onChange={({ currentTarget }) => navigate(screen, { tenant: currentTarget.value.trim() })}
      />
      <datalist id="tenants">
        {session.tenants.map((id) => (
          <option key={id} value={id} />
        ))}
      </datalist>
    </>
  )
}

function ThemeSwitch() {
  const [theme, setTheme] = useState(() => localStorage.getItem(THEME_KEY))
  useEffect(() => {
    if (theme) document.documentElement.dataset.theme = theme
  }, [theme])
  const toggle = () => {
    const isDark = theme ? theme === 'dark' : matchMedia('(prefers-color-scheme: dark)').matches
    const next = isDark ? 'light' : 'dark'
    localStorage.setItem(THEME_KEY, next)
    setTheme(next)
  }
  return (
    <button type="button" aria-label="Switch between light and dark" onClick={toggle}>
      ◐
    </button>
  )
}

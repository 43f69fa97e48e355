import { existsSync, realpathSync, statSync } from 'node:fs'
import { dirname, join, resolve } from 'node:path'
import { pathToFileURL } from 'node:url'
import { getTsconfig } from 'get-tsconfig'
import { explainBuildFailure } from '../bundling/compile.ts'
import { exportedManager } from '../bundling/exported-manager.ts'
import { inspectSources } from '../bundling/inspect-sources.ts'
import { foldersFrom, isWithin, manifestFolderOf } from '../bundling/packages.ts'
import type { QueueManager } from '../manager.ts'
import { toError, UsageError } from '../support/errors.ts'
import { compileSources } from './loader/compile.ts'
import { installHooks } from './loader/hooks.ts'
import { scan } from './loader/scan.ts'
import { warn } from './output.ts'

const NAMES = ['ts', 'mts', 'cts', 'js', 'mjs', 'cjs'].map((extension) => `queue.config.${extension}`)

/** The first config in these folders. */
export const configIn = (folders: readonly string[]): string | undefined =>
  folders.flatMap((folder) => NAMES.map((name) => join(folder, name))).find(existsSync)

/** The `rootDir` of the nearest tsconfig, which is where `init` writes. */
function rootDirOf(folder: string): string {
  const { path = '', config = {} } = getTsconfig(folder) ?? {}
  const rootDir = config.compilerOptions?.rootDir
  return rootDir ? resolve(dirname(path), rootDir) : folder
}

export function findConfig(given: string | undefined): string {
  if (given !== undefined) {
    if (statSync(given, { throwIfNoEntry: false })?.isFile()) return resolve(given)
    throw new UsageError(`There is no file at ${given}. Give --config the file that calls configureQueue.`)
  }
  const usual = foldersFrom(process.cwd()).flatMap((folder) => [folder, join(folder, 'src')])
  const found = configIn(usual) ?? configIn([rootDirOf(process.cwd())])
  if (found) return found
  throw new UsageError('There is no queue.config.ts here or above. Name it with --config, or run: quayside init')
}

/**
 * The folder to run the user's code in. From a subfolder of the project, a command moves up to the folder that holds the
 * config, so that a relative path, such as that of an SQLite file, means what it means to the app.
 */
export function workingFolder(config: string): string {
  const root = manifestFolderOf(config) ?? dirname(config)
  const holdsConfig = (folder: string) => isWithin(root, folder) && isWithin(folder, config)
  const isSources = (folder: string) => folder !== root && (folder === join(root, 'src') || folder === rootDirOf(root))
  return foldersFrom(process.cwd()).find((it) => holdsConfig(it) && !isSources(it)) ?? process.cwd()
}

/** Has Node load the config. The user's own files are compiled first, and packages load as they are. */
export async function loadConfig(path: string): Promise<QueueManager> {
  const config = realpathSync(path)
  const explain = (cause: unknown) => explainBuildFailure(path, cause)
  const { sources, metafile } = await scan(config).catch(explain)
  const [warnings, compiled] = await Promise.all([
    inspectSources(config, metafile),
    compileSources(config, sources).catch(explain),
  ])
  for (const { message } of warnings) warn(message)
  installHooks(compiled)
  process.setSourceMapsEnabled(true)
  const { default: exported } = await import(pathToFileURL(config).href).catch((cause) => {
    throw explainLoadFailure(path, toError(cause))
  })
  const manager = exportedManager(exported)
  if (manager) return manager
  throw new UsageError(`${path} does not export its manager. Write: export default configureQueue({ … })`)
}

function explainLoadFailure(path: string, cause: Error): UsageError {
  const place = /\n +at .*/.exec(cause.stack ?? '')?.[0] ?? ''
  const message = `${path} could not be loaded: ${cause.message}`
  return new UsageError(cause instanceof UsageError ? message : message + place, { cause })
}

import { existsSync, readdirSync, readFileSync, statSync } from 'node:fs'
import { dirname, join, resolve } from 'node:path'
import { getTsconfig } from 'get-tsconfig'
import { isDeclaredEsm, portablePath } from '../../bundling/packages.ts'

/** What a project demands of the files that are written into it. */
export interface Style {
  /** Whether they are JavaScript that calls `require`, and not TypeScript. */
  readonly isCommonJs: boolean
  /** How a relative import ends. */
  readonly extension: '.ts' | '.js' | '.cjs' | ''
  /** Whether a member that replaces one of `Job` must say `override`. */
  readonly marksOverrides: boolean
  /** Whether `process.env.NAME` must be written with brackets. */
  readonly indexesWithBrackets: boolean
  /** Whether the project leaves out Node's types, so that a file must ask for them. */
  readonly lacksNodeTypes: boolean
}

/** The style of the tsconfig that `init` writes. */
export const DEFAULT_STYLE: Style = {
  isCommonJs: false,
  extension: '.ts',
  marksOverrides: false,
  indexesWithBrackets: false,
  lacksNodeTypes: false,
}

export const commonJsStyleOf = (folder: string): Style => ({
  ...DEFAULT_STYLE,
  isCommonJs: true,
  extension: isDeclaredEsm(resolve(folder, 'file.js')) ? '.cjs' : '',
})

export function styleOf(folder: string): Style {
  const options = getTsconfig(folder)?.config.compilerOptions
  if (!options) return DEFAULT_STYLE
  const followsNode = /^node(\d\d|next)$/i.test(options.module ?? '')
  const needsExtension = followsNode && isDeclaredEsm(join(folder, 'file.ts'))
  const allowsTs = options.allowImportingTsExtensions || options.rewriteRelativeImportExtensions
  return {
    isCommonJs: false,
    extension: allowsTs ? '.ts' : needsExtension ? '.js' : '',
    marksOverrides: options.noImplicitOverride ?? false,
    indexesWithBrackets: options.noPropertyAccessFromIndexSignature ?? false,
    lacksNodeTypes: options.types !== undefined && !options.types.includes('node'),
  }
}

/** Whether the working directory has no tsconfig, and has JavaScript of its own that calls `require`. */
export function isPlainCommonJs(): boolean {
  if (existsSync('tsconfig.json') || isDeclaredEsm(resolve('file.js'))) return false
  return ['.', 'src', 'lib']
    .filter((folder) => statSync(folder, { throwIfNoEntry: false })?.isDirectory())
    .flatMap((folder) => readdirSync(folder, { withFileTypes: true }))
    .filter((entry) => entry.isFile() && entry.name.endsWith('.js'))
    .some(({ parentPath, name }) => /\brequire\(/.test(readFileSync(join(parentPath, name), 'utf8')))
}

/**
 * The folder for new sources, from the working directory. A compiler refuses a file outside its `rootDir`, and without
 * a `rootDir`, a file outside `src` would move all of its output.
 */
export function sourceFolder(): string {
  if (!existsSync('tsconfig.json')) return '.'
  const { path = '', config = {} } = getTsconfig(resolve('.')) ?? {}
  const { rootDir, outDir } = config.compilerOptions ?? {}
  if (rootDir) return portablePath('.', resolve(dirname(path), rootDir)).replace(/^(\.\..*)?$/, '.')
  const includesOnlySrc = config.include?.every((pattern) => /^(\.\/)?src\b/.test(pattern))
  return existsSync('src') && (outDir || includesOnlySrc) ? 'src' : '.'
}

/** The calls that began between two waits. */
interface Group {
  count: number
  onEmpty: (() => void) | undefined
}

/** Counts the calls that are under way, so that they can be waited for. It allocates nothing for a call. */
export class OpenCalls {
  #group: Group = { count: 0, onEmpty: undefined }
  #earlier: Promise<unknown> | undefined

  begin(): Group {
    this.#group.count++
    return this.#group
  }

  end(group: Group): void {
    if (--group.count === 0) group.onEmpty?.()
  }

  async run<Result>(call: () => Promise<Result>): Promise<Result> {
    const group = this.begin()
    try {
      return await call()
    } finally {
      this.end(group)
    }
  }

  /** Resolves when the calls that have begun so far have ended. Later ones do not hold it up. */
  async ended(): Promise<void> {
    const group = this.#group
    if (group.count > 0) {
      this.#group = { count: 0, onEmpty: undefined }
      const empty = new Promise<void>((resolve) => {
        group.onEmpty = resolve
      })
      this.#earlier = Promise.all([this.#earlier, empty])
    }
    await this.#earlier
  }
}

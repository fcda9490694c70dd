"""Where rows come from: memory, disk or a Dask cluster.

A `rows.Block` is a run of encoded rows with their target, weight and offset. `source.Blocks` is what a solver
sees: a pass maps a function over the blocks and adds the results. It has three forms, `memory.InMemory`,
`disk.OnDisk` and `cluster.OnCluster`; `store.BlockStore` collects blocks and chooses between the first two.

`partitions` maps over the pieces of a data set before they are blocks, here or on a cluster. `scratch` is the
one file that whatever doesn't fit in memory is spilled to. `splits` shares rows out among folds. `threads`,
`sizes` and `connection` find the cores, the memory and the cluster, within a container's `limits`.
"""

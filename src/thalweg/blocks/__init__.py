"""Where rows come from: memory, disk or a Dask cluster."""

module pgcdc

go 1.26

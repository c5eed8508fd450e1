service: csv

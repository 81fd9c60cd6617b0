#!/bin/sh
# Writes the workbooks and R files of this folder from diary.csv, whose values are made up.
# Needs LibreOffice, and R with haven.
set -e
cd "$(dirname "$0")"
# The filter says: commas, double quotes, UTF-8.
for ending in ods xls; do
    soffice --headless --infilter=CSV:44,34,76 --convert-to "$ending" diary.csv
done
Rscript make.R
Rscript odd.R

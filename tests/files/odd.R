# Writes odd.rds and the two tables of write.table. Needs only R. The values are made up.
odd <- data.frame(id = 1:4, v = c(1.5, NA, 3, 4))
odd$lists <- list(1, 2:3, NULL, "a")
odd$matrix <- poly(1:4, 2)
odd$frame <- data.frame(a = 1:4, b = 5:8)
odd$gaps <- addNA(factor(c("b", "a", NA, "b")))
odd$first <- as.Date(c(0, Inf, 1, NA))
stamps <- c("2024-11-03 00:30", "2024-07-01 21:00", NA, "2024-01-01 18:30")
odd$local <- structure(as.POSIXct(stamps, tz = "America/New_York"), tzone = "")
# As the packages bit64 and haven store these.
words <- c(1547574529L, 7L, 0L, NA, -5L, -1L, 1L, 2097152L)
bits <- readBin(writeBin(words, raw(), endian = "little"), "double", 4, endian = "little")
odd$long <- structure(bits, class = "integer64")
odd$sex <- structure(
  c("f", "m", NA, "f"),
  labels = c(Female = "f", Male = "m"), class = c("haven_labelled", "vctrs_vctr", "character")
)
columns <- c(
  unclass(odd),
  list(clock = as.POSIXlt(stamps, tz = "America/New_York"), twice = 1:4, twice = 5:8)
)
saveRDS(structure(columns, class = "data.frame", row.names = c(NA, -4L)), "odd.rds")

diary <- read.csv("diary.csv", encoding = "UTF-8")
write.table(diary[8:1, ], "diary_unquoted.txt", quote = FALSE, sep = "\t")
diary$note <- c('we said "no more" twice', NA)
write.table(diary, "diary.txt")

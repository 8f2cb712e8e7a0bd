#pragma once

#include <string_view>
#include <vector>

// The cells of one line of delimited text.
namespace skerry::io {

std::string_view trimmed(std::string_view text, std::string_view padding);
/// Keeps a spreadsheet's errors, which start with # too and must not vanish.
std::string_view without_comment(std::string_view line);
/// A comma separates cells only where nothing else does.
char separator_of(std::string_view line);
/// Splits at `separator`, outside quotes. A space stands for any run of blanks.
void split(std::string_view line, char separator, std::vector<std::string_view>& cells);

bool is_missing(std::string_view cell);
/// Whether the cell is meant as a number, even if it is not a valid one.
bool looks_numeric(std::string_view cell);

}  // namespace skerry::io

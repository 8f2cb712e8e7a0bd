#pragma once

#include <optional>
#include <string>
#include <vector>

namespace skerry::io {

/// Replaces the card of that key, or adds one. Text is cut to fit, and kept to printable ASCII.
void set_card(std::vector<std::string>& cards, const std::string& key, const std::string& text);
void set_card(std::vector<std::string>& cards, const std::string& key, double number);

/// The value of a card, without quotes or trailing spaces.
std::optional<std::string> card_value(const std::vector<std::string>& cards,
                                      const std::string& key);

}  // namespace skerry::io

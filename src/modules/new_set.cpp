#include "modules/new_set.hpp"

#include <casacore/tables/DataMan/IncrementalStMan.h>
#include <casacore/tables/DataMan/StandardStMan.h>
#include <casacore/tables/DataMan/TiledColumnStMan.h>
#include <casacore/tables/Tables/ArrColDesc.h>
#include <casacore/tables/Tables/ScaColDesc.h>
#include <casacore/tables/Tables/SetupNewTab.h>
#include <casacore/tables/Tables/Table.h>
#include <casacore/tables/Tables/TableDesc.h>
#include <casacore/tables/Tables/TableRecord.h>

#include <array>
#include <sstream>

// casacore's own library for this, casa_ms, shares global tables with any other version of itself
// in the process. It crashes beside python-casacore, so the required columns are listed here.
namespace skerry::casa {
namespace {

namespace cc = casacore;

enum class Type { flag, integer, real, complex, text };

/// What some columns have in common.
struct Kind {
  Type type;
  int axes = 0;
  const char* unit = "";
  const char* measure = "";
  const char* frame = "";
  /// Of a vector whose length is fixed.
  int length = 0;
};

constexpr Kind flag = {Type::flag}, integer = {Type::integer}, text = {Type::text};
constexpr Kind texts = {Type::text, 1}, seconds = {Type::real, 0, "s"};
constexpr Kind epoch = {Type::real, 0, "s", "epoch", "UTC"};
constexpr Kind position = {Type::real, 1, "m", "position", "ITRF", 3};
constexpr Kind direction = {Type::real, 2, "rad", "direction", "J2000"};

/// Each kind has names separated by blanks.
using Columns = std::vector<std::pair<Kind, const char*>>;

const Columns main_columns = {
    {{Type::real, 1, "m", "uvw", "J2000", 3}, "UVW"},
    {{Type::flag, 3}, "FLAG_CATEGORY"},
    {integer, "ANTENNA1 ANTENNA2 ARRAY_ID DATA_DESC_ID FEED1 FEED2 FIELD_ID OBSERVATION_ID"},
    {integer, "PROCESSOR_ID SCAN_NUMBER STATE_ID"},
    {seconds, "EXPOSURE INTERVAL"},
    {epoch, "TIME TIME_CENTROID"},
    {flag, "FLAG_ROW"}};

const std::pair<const char*, Columns> subtables[] = {
    {"ANTENNA",
     {{position, "OFFSET POSITION"},
      {text, "TYPE MOUNT NAME STATION"},
      {{Type::real, 0, "m"}, "DISH_DIAMETER"},
      {flag, "FLAG_ROW"}}},
    {"DATA_DESCRIPTION", {{flag, "FLAG_ROW"}, {integer, "POLARIZATION_ID SPECTRAL_WINDOW_ID"}}},
    {"FEED",
     {{position, "POSITION"},
      {direction, "BEAM_OFFSET"},
      {texts, "POLARIZATION_TYPE"},
      {{Type::complex, 2}, "POL_RESPONSE"},
      {{Type::real, 1, "rad"}, "RECEPTOR_ANGLE"},
      {integer, "ANTENNA_ID BEAM_ID FEED_ID NUM_RECEPTORS SPECTRAL_WINDOW_ID"},
      {seconds, "INTERVAL"},
      {epoch, "TIME"}}},
    {"FIELD",
     {{direction, "DELAY_DIR PHASE_DIR REFERENCE_DIR"},
      {text, "CODE NAME"},
      {flag, "FLAG_ROW"},
      {integer, "NUM_POLY SOURCE_ID"},
      {epoch, "TIME"}}},
    {"FLAG_CMD",
     {{flag, "APPLIED"},
      {text, "COMMAND REASON TYPE"},
      {seconds, "INTERVAL"},
      {integer, "LEVEL SEVERITY"},
      {epoch, "TIME"}}},
    {"HISTORY",
     {{texts, "APP_PARAMS CLI_COMMAND"},
      {text, "APPLICATION MESSAGE ORIGIN PRIORITY"},
      {integer, "OBJECT_ID OBSERVATION_ID"},
      {epoch, "TIME"}}},
    {"OBSERVATION",
     {{{Type::real, 1, "s", "epoch", "UTC", 2}, "TIME_RANGE"},
      {texts, "LOG SCHEDULE"},
      {flag, "FLAG_ROW"},
      {text, "OBSERVER PROJECT SCHEDULE_TYPE TELESCOPE_NAME"},
      {epoch, "RELEASE_DATE"}}},
    {"POINTING",
     {{direction, "DIRECTION TARGET"},
      {integer, "ANTENNA_ID NUM_POLY"},
      {seconds, "INTERVAL"},
      {text, "NAME"},
      {epoch, "TIME TIME_ORIGIN"},
      {flag, "TRACKING"}}},
    {"POLARIZATION",
     {{{Type::integer, 1}, "CORR_TYPE"},
      {{Type::integer, 2}, "CORR_PRODUCT"},
      {flag, "FLAG_ROW"},
      {integer, "NUM_CORR"}}},
    {"PROCESSOR", {{flag, "FLAG_ROW"}, {integer, "MODE_ID TYPE_ID"}, {text, "TYPE SUB_TYPE"}}},
    {"SPECTRAL_WINDOW",
     {{integer, "MEAS_FREQ_REF FREQ_GROUP IF_CONV_CHAIN NET_SIDEBAND NUM_CHAN"},
      {{Type::real, 1, "Hz", "frequency"}, "CHAN_FREQ"},
      {{Type::real, 0, "Hz", "frequency"}, "REF_FREQUENCY"},
      {{Type::real, 1, "Hz"}, "CHAN_WIDTH EFFECTIVE_BW RESOLUTION"},
      {{Type::real, 0, "Hz"}, "TOTAL_BANDWIDTH"},
      {flag, "FLAG_ROW"},
      {text, "FREQ_GROUP_NAME NAME"}}},
    {"STATE",
     {{{Type::real, 0, "K"}, "CAL LOAD"},
      {flag, "FLAG_ROW REF SIG"},
      {text, "OBS_MODE"},
      {integer, "SUB_SCAN"}}}};

template <class T>
cc::ColumnDesc column_of(const std::string& name, const Kind& kind) {
  if (kind.axes == 0) return cc::ScalarColumnDesc<T>(name);
  if (kind.length == 0) return cc::ArrayColumnDesc<T>(name, kind.axes);
  return cc::ArrayColumnDesc<T>(name, cc::IPosition(1, kind.length), cc::ColumnDesc::Direct);
}

cc::TableDesc describe(const Columns& columns) {
  constexpr std::array makers = {column_of<bool>, column_of<int>, column_of<double>,
                                 column_of<cc::Complex>, column_of<cc::String>};
  cc::TableDesc description;
  for (const auto& [kind, names] : columns) {
    std::istringstream words(names);
    for (std::string name; words >> name;) {
      cc::TableRecord& keywords =
          description.addColumn(makers[static_cast<int>(kind.type)](name, kind)).rwKeywordSet();
      const std::size_t parts = kind.length == 3 ? 3 : kind.axes == 2 ? 2 : 1;
      if (*kind.unit) keywords.define("QuantumUnits", cc::Vector<cc::String>(parts, kind.unit));
      if (!*kind.measure) continue;
      cc::TableRecord measure;
      measure.define("type", kind.measure);
      measure.define(*kind.frame ? "Ref" : "VarRefCol", *kind.frame ? kind.frame : "MEAS_FREQ_REF");
      keywords.defineRecord("MEASINFO", measure);
    }
  }
  return description;
}

}  // namespace

void create_empty_set(const std::string& path) {
  cc::TableDesc description = describe(main_columns);
  description.rwKeywordSet().define("MS_VERSION", 2.0F);
  description.rwColumnDesc("FLAG_CATEGORY")
      .rwKeywordSet()
      .define("CATEGORY", cc::Vector<cc::String>());
  cc::SetupNewTable setup(path, description, cc::Table::NewNoReplace);
  setup.bindAll(cc::IncrementalStMan("Constants"));
  const cc::StandardStMan varying("Rows", 1 << 15);
  for (const char* column : {"ANTENNA1", "ANTENNA2", "FLAG_ROW"}) setup.bindColumn(column, varying);
  setup.bindColumn("UVW", cc::TiledColumnStMan("TiledUVW", cc::IPosition(2, 3, 4096)));
  cc::Table set(setup);
  set.tableInfo().setType("Measurement Set");
  cc::Table part;
  try {
    for (const auto& [name, columns] : subtables) {
      cc::SetupNewTable part_setup(path + "/" + name, describe(columns), cc::Table::New);
      part = cc::Table(part_setup);
      part.flush();
      set.rwKeywordSet().defineTable(name, part);
    }
    set.flush();
  } catch (const cc::AipsError&) {
    abandon(part);
    abandon(set);
    throw;
  }
}

void abandon(const cc::Table& table) {
  static auto& kept = *new std::vector<cc::Table>;
  kept.push_back(table);
}

}  // namespace skerry::casa

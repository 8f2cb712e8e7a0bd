#include <casacore/ms/MeasurementSets/MeasurementSet.h>
#include <casacore/tables/DataMan/IncrementalStMan.h>
#include <casacore/tables/DataMan/StandardStMan.h>
#include <casacore/tables/DataMan/TiledColumnStMan.h>
#include <casacore/tables/Tables/SetupNewTab.h>

#include "modules/tables.hpp"

namespace cc = casacore;

void skerry_new_set(const std::string& path) {
  cc::SetupNewTable setup(path, cc::MS::requiredTableDesc(), cc::Table::NewNoReplace);
  setup.bindAll(cc::IncrementalStMan("Constants"));
  const cc::StandardStMan varying("Rows", 1 << 15);
  for (const char* column : {"ANTENNA1", "ANTENNA2", "FLAG_ROW"}) setup.bindColumn(column, varying);
  setup.bindColumn("UVW", cc::TiledColumnStMan("TiledUVW", cc::IPosition(2, 3, 4096)));
  // These get storage of their own, so that the writer can replace them once it knows their shape.
  for (const char* column : {"FLAG", "WEIGHT", "SIGMA"}) {
    setup.bindColumn(column, cc::StandardStMan(column));
  }
  cc::MeasurementSet set(setup);
  set.createDefaultSubtables(cc::Table::New);
}

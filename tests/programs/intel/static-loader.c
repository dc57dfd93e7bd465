// The two functions of a loader that is linked statically. They are local to their file, and reach
// the driver through the shared loader's tables, never by its symbols.
#include <level_zero/ze_ddi.h>

__asm__(".hidden zeContextCreate, zeModuleCreate");

ze_result_t zeContextCreate(ze_driver_handle_t driver, const ze_context_desc_t *description,
                            ze_context_handle_t *context) {
  ze_context_dditable_t table;
  zeGetContextProcAddrTable(ZE_API_VERSION_CURRENT, &table);
  return table.pfnCreate(driver, description, context);
}

ze_result_t zeModuleCreate(ze_context_handle_t context, ze_device_handle_t device,
                           const ze_module_desc_t *description, ze_module_handle_t *module,
                           ze_module_build_log_handle_t *log) {
  ze_module_dditable_t table;
  zeGetModuleProcAddrTable(ZE_API_VERSION_CURRENT, &table);
  return table.pfnCreate(context, device, description, module, log);
}

# Health checks for Argo CD, as a patch for its ConfigMap argocd-cm. See docs/git.md.
data:
  resource.customizations.health.machine.openshift.io_Machine: &health |
    local status = obj.status or {}
    local function health(code, message)
      return { status = code, message = message }
    end
    local function whenTrue(wanted)
      for _, condition in ipairs(status.conditions or {}) do
        if condition.type == wanted and condition.status == "True" then
          return condition
        end
      end
    end

    if status.observedGeneration ~= nil and status.observedGeneration ~= obj.metadata.generation then
      return health("Progressing", "The operator has not yet seen this version")
    end
    local stalled, reconciling = whenTrue("Stalled"), whenTrue("Reconciling")
    if stalled then
      return health("Degraded", stalled.message or stalled.reason)
    end
    if reconciling then
      local isHeld = reconciling.reason == "Paused" or reconciling.reason == "WaitingForWindow"
      return health(isHeld and "Suspended" or "Progressing", reconciling.message or reconciling.reason)
    end

    -- OpenShift's CRDs and its MachineSet controller give less, so the rest goes by their fields.
    if status.phase == "Failed" or status.errorMessage ~= nil then
      return health("Degraded", status.errorMessage)
    end
    if obj.kind == "Machine" and status.phase ~= "Running" then
      return health("Progressing", "The Machine is not running")
    end
    if obj.kind == "MachineSet" then
      local available, wanted = status.availableReplicas or 0, (obj.spec or {}).replicas or 1
      if available < wanted then
        return health("Progressing", available .. " of " .. wanted .. " Machines are available")
      end
    end
    return health("Healthy")
  resource.customizations.health.machine.openshift.io_MachineSet: *health
  resource.customizations.health.machine.openshift.io_MachineHealthCheck: *health
  resource.customizations.health.machinewright.io_NodePool: *health

(** The lanes that meet at a warp operation, and what they get from it. *)

From Coq Require Import ZArith Bool List Lia.
From Cuq Require Import Kernel.Safety Arith.Bits Proof.UniformLoads.
From Cuq Require Import Protocol.Finite Protocol.History Protocol.Barriers Protocol.Memory.
Import ListNotations.
Local Open Scope Z_scope.

(** * Counting arrivals by their marks *)

Definition total_visits (marks : list mark) (actions : list action) : Z :=
  fold_right (fun m => Z.add (history actions (visits m))) 0 marks.

Definition listed (marks : list mark) (a : action) : bool := existsb (fun m => marked m a) marks.

Lemma total_visits_last marks actions a : NoDup marks ->
  total_visits marks (actions ++ [a]) = total_visits marks actions + Z.b2z (listed marks a).
Proof.
  induction 1 as [| m marks fresh _ step]; [reflexivity|]. cbn [total_visits fold_right listed existsb].
  fold (total_visits marks (actions ++ [a])) (total_visits marks actions) (listed marks a).
  rewrite step, history_last. cbn [note visits].
  destruct (marked m a) eqn:here, (listed marks a) eqn:there; simpl; try (unfold visits; lia).
  apply existsb_exists in there as (other & found & there). unfold marked in *.
  destruct (mark_of a); [| discriminate]. apply Pos.eqb_eq in here, there. congruence.
Qed.

Lemma counted_by_marks g marks actions : NoDup marks ->
  total_visits marks actions = Z.of_nat (arrivals g actions) \/
  exists a, In a actions /\ arrives_in g a <> listed marks a.
Proof.
  intros distinct. induction actions as [| a actions [step | (b & ? & ?)]] using rev_ind.
  - left. clear distinct. now induction marks.
  - destruct (bool_dec (arrives_in g a) (listed marks a)) as [same|]; [left | right; exists a; auto with datatypes].
    rewrite total_visits_last, arrivals_app, step, <- same by assumption. unfold arrivals at 3. simpl.
    destruct (arrives_in g a); simpl; lia.
  - right. exists b. auto with datatypes.
Qed.

(** * Sets of lanes *)

Definition lanes_where (test : Z -> bool) : list (Z * Z) -> Z :=
  fold_right (fun o bits => if test (snd o) then Z.setbit bits (fst o) else bits) 0.

Lemma lanes_where_spec test offers : Forall (fun o => 0 <= fst o < 32) offers ->
  0 <= lanes_where test offers < 2 ^ 32 /\
  forall j, Z.testbit (lanes_where test offers) j = true <-> exists offer, In (j, offer) offers /\ test offer = true.
Proof.
  induction 1 as [| [lane offer] offers small _ [range bits]]; cbn [lanes_where fold_right fst snd] in *.
  - split; [lia|]. intros j. rewrite Z.bits_0. split; [easy | now intros (? & [] & _)].
  - fold (lanes_where test offers). destruct (test offer) eqn:passes; split; try assumption.
    + rewrite Z.setbit_spec'. assert (0 <= 2 ^ lane < 2 ^ 32) by (split; [| apply Z.pow_lt_mono_r]; lia).
      split; [apply Z.lor_nonneg; lia | now apply lor_range].
    + intros j. rewrite Z.setbit_iff, bits by lia. simpl. split.
      * intros [<- | (? & ? & ?)]; eauto.
      * intros (? & [[= -> _] |] & ?); eauto.
    + intros j. rewrite bits. simpl. split; [intros (? & ? & ?) | intros (? & [[= _ <-] |] & ?)]; eauto; congruence.
Qed.

(** Whose lanes are in the result of a ballot or a match, by their offers. *)
Definition chooses (what : collective) (own : Z) : Z -> bool := match what with CMatch => Z.eqb own | _ => truth end.

Section Execution.
  Variables (k : kernel) (X : execution).
  Hypotheses (executed : executes X k) (converges : divergence_free k).
  Local Notation G := (graph_of X).

  Definition result_of (e : event) : option Z :=
    match action_at X (Event (thread_of e) (S (index_of e))) with Some (Left v) => Some v | _ => None end.

  Definition turn (g : group) (e : event) : nat := arrivals g (past_of X e).

  (** [e] arrives at a warp operation of this mask and kind. *)
  Definition comes_to (mask : Z) (what : collective) (e : event) : Prop :=
    exists s offer lane, action_at X e = Some (Arrived s (Lanes mask what) what offer lane).

  Lemma runs_grouped c from actions now : runs c from actions now ->
    forall s mask what what' offer lane, In (Arrived s (Lanes mask what) what' offer lane) actions -> what' = what.
  Proof.
    induction 1 as [| actions now v a next _ earlier stepped]; [easy|].
    intros s mask what what' offer lane [old | new]%in_app_iff; [eauto|].
    destruct a; [destruct new as [-> | []] | destruct new]. unfold step in stepped.
    destruct (todo now) as [|[[]| |]]; try destruct (fits _ v); try destruct (truth _); try discriminate.
    repeat match type of stepped with context [match ?m with _ => _ end] => destruct m end; congruence.
  Qed.

  Lemma arrives_comes mask what e : arrives_in (Lanes mask what) (act X e) = true -> comes_to mask what e.
  Proof.
    unfold act. destruct (action_at X e) as [[| | s g what' offer lane | | | |]|] eqn:action; try discriminate.
    cbn [arrives_in]. destruct (group_eq_dec _ g) as [<-|]; [intros _ | discriminate].
    destruct (threads_run _ _ executed (thread_of e)) as [now runs_].
    rewrite (runs_grouped _ _ _ _ runs_ _ _ _ _ _ _ (nth_error_In _ _ action)) in action. now exists s, offer, lane.
  Qed.

  Lemma goes_on e later mask what : comes_to mask what e -> po G e later -> exists v, result_of e = Some v.
  Proof.
    intros (s & offer & lane & (after & whole & index)%trace_around) (_ & real%(happens_index X) & thread & order).
    rewrite <- thread, whole, app_length in real. destruct after as [| next more]; [simpl in real; lia|].
    destruct (threads_run _ _ executed (thread_of e)) as [now runs_].
    destruct (proj1 (runs_adjacent _ _ _ _ runs_ _ _ _ _ whole) eq_refl) as [v ->]. exists v.
    unfold result_of, action_at. cbn [thread_of index_of].
    now rewrite whole, <- index, nth_error_app2, Nat.sub_succ_l, Nat.sub_diag by lia.
  Qed.

  Section Meeting.
    Variables (mask : Z) (what : collective).
    Local Notation g := (Lanes mask what).

    Definition together (e f : event) : Prop :=
      block (thread_of e) = block (thread_of f) /\ warp_of (thread_of e) = warp_of (thread_of f) /\ turn g e = turn g f.

    Lemma comes_arrival e : comes_to mask what e -> exists s, arrival X e s g (turn g e).
    Proof. intros (s & offer & lane & action). exists s. split; eauto. Qed.

    Lemma together_joins e f : comes_to mask what e -> comes_to mask what f -> together e f -> joins X g f e.
    Proof.
      intros [s mine]%comes_arrival theirs (block_ & warp & same). destruct (comes_arrival _ theirs) as [s' came].
      rewrite <- same in came. split; [| now exists s, s', (turn g e)]. split; [assumption|]. split; [assumption|].
      destruct theirs as (? & ? & ? & action), (threads_run _ _ executed (thread_of f)) as [now runs_].
      eapply (proj1 (proj1 (converges X executed)) (thread_of f) [] now _ g); rewrite ?app_nil_r; eauto using nth_error_In.
      apply (happens_launched _ _ executed), happens_action. eauto.
    Qed.

    Lemma joins_together e f : joins X g f e -> comes_to mask what f /\ together e f.
    Proof.
      intros ((block_ & warp & _) & s & s' & n & [_ ->] & [(? & ? & ? & action) same] & _). split; [| easy].
      apply arrives_comes. unfold act. rewrite action. apply arrives_in_own.
    Qed.

    (** A thread that [e] waits for has come, or has not made so many arrivals. *)
    Lemma came_or_missed e u : comes_to mask what e -> launched (launch_of X) u -> names g (thread_of e) u ->
      (exists f, thread_of f = u /\ comes_to mask what f /\ together e f) \/
      misses X e u /\ forall f, thread_of f = u -> (turn g f <= turn g e)%nat.
    Proof.
      intros [s arrived]%comes_arrival running named.
      destruct (Nat.lt_ge_cases (turn g e) (arrivals g (trace X u))) as [more | fewer]; [left | right].
      - rewrite <- (firstn_all (trace X u)) in more.
        apply arrival_within in more as (j & s' & what' & offer & lane & _ & action & count).
        exists (Event u j). split; [reflexivity|]. apply joins_together. split; [assumption|].
        exists s, s', (turn g e). repeat split; try apply arrived; eauto. discriminate.
      - split.
        + exists s, g, (turn g e). repeat (split; [assumption|]).
          intros f <- [(? & ? & ? & (after & whole & _)%trace_around) (_ & _ & same)]%joins_together.
          rewrite whole, arrivals_app, same in fewer. unfold arrivals at 2 in fewer. cbn [filter] in fewer.
          rewrite arrives_in_own in fewer. unfold turn in fewer. simpl in fewer. lia.
        + intros f <-. rewrite <- (firstn_skipn (index_of f) (trace X _)), arrivals_app in fewer.
          unfold turn at 1, past_of. lia.
    Qed.

    Lemma result_yielded e v : comes_to mask what e -> result_of e = Some v ->
      exists offers lane, (exists s, action_at X e = Some (Arrived s g what (offer_at X e) lane)) /\
        yields what (offer_at X e) lane offers v /\ Forall (fun o => 0 <= fst o < 32) offers /\
        forall o, In o offers <->
          exists f, o = (lane_of (thread_of f), offer_at X f) /\ comes_to mask what f /\ together e f.
    Proof.
      intros comes. pose proof comes as (s & offer & lane & action). unfold result_of.
      destruct (action_at X (Event _ _)) as [[| | | got | | |]|] eqn:next; intros [= <-].
      destruct (meetings_completed _ _ executed _ _ _ _ _ _ _ action next) as (_ & came & _ & members & given).
      replace (offer_at X e) with offer by (unfold offer_at; now rewrite action).
      eexists _, lane. split; [eauto|]. split; [exact given|]. split.
      - apply Forall_map, Forall_forall. intros f _. now apply Z.mod_pos_bound.
      - intros o. rewrite in_map_iff. split.
        + intros (f & <- & ?%members%joins_together). eauto.
        + intros (f & -> & ? & ?). exists f. rewrite members. auto using together_joins.
    Qed.

    Section Votes.
      Hypothesis votes : what = CBallot \/ what = CMatch.

      Lemma vote_bits e v : comes_to mask what e -> result_of e = Some v ->
        0 <= v < 2 ^ 32 /\ forall j, Z.testbit v j = true <-> exists f, j = lane_of (thread_of f) /\
          comes_to mask what f /\ together e f /\ chooses what (offer_at X e) (offer_at X f) = true.
      Proof.
        intros comes (offers & lane & _ & given & small & members)%result_yielded; [| assumption].
        replace v with (lanes_where (chooses what (offer_at X e)) offers) by now destruct votes as [-> | ->].
        destruct (lanes_where_spec (chooses what (offer_at X e)) _ small) as [range bits]. split; [assumption|].
        intros j. rewrite bits. split.
        - intros (offer & (f & [= -> ->] & ? & ?)%members & ?). eauto.
        - intros (f & -> & ? & ? & ?). exists (offer_at X f). rewrite members. eauto.
      Qed.

      Lemma votes_agree e f v w : comes_to mask what e -> comes_to mask what f -> together e f ->
        chooses what (offer_at X e) = chooses what (offer_at X f) -> result_of e = Some v -> result_of f = Some w -> v = w.
      Proof.
        intros mine theirs (? & ? & ?) alike [_ first]%vote_bits [_ second]%vote_bits; try assumption.
        apply Z.bits_inj. intros j. apply eq_true_iff_eq. rewrite first, second, alike. unfold together.
        split; intros (x & ? & ? & (? & ? & ?) & ?); exists x; repeat split; congruence || assumption.
      Qed.
    End Votes.
  End Meeting.
End Execution.
